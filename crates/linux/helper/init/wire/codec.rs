//! How the recipe is written as bytes. Reading allocates nothing, since the init has no heap.

use core::ffi::CStr;
use core::marker::PhantomData;

/// A value that can be written, and read back from bytes that live for `'a`.
pub(crate) trait Wire<'a>: Sized {
    fn put(&self, out: &mut impl Extend<u8>);
    fn take(input: &mut &'a [u8]) -> Option<Self>;
}

impl Wire<'_> for u64 {
    fn put(&self, out: &mut impl Extend<u8>) {
        out.extend(self.to_le_bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off(..8)?.try_into().ok().map(u64::from_le_bytes)
    }
}

impl Wire<'_> for bool {
    fn put(&self, out: &mut impl Extend<u8>) {
        out.extend([u8::from(*self)]);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().map(|&byte| byte != 0)
    }
}

impl<'a> Wire<'a> for &'a [u8] {
    fn put(&self, out: &mut impl Extend<u8>) {
        (self.len() as u64).put(out);
        out.extend(self.iter().copied());
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let length = u64::take(input)?;
        input.split_off(..length as usize)
    }
}

impl<'a> Wire<'a> for &'a CStr {
    fn put(&self, out: &mut impl Extend<u8>) {
        self.to_bytes_with_nul().put(out);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        CStr::from_bytes_with_nul(Wire::take(input)?).ok()
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Option<T> {
    fn put(&self, out: &mut impl Extend<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

/// A list of steps of the type `T`. Each comes after an id, which a report of its failure names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Steps<'a, T>(&'a [u8], PhantomData<T>);

impl<'a, T: Wire<'a>> Steps<'a, T> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Steps(bytes, PhantomData)
    }

    /// Each step with its id, or `None` for one that cannot be read, after which there is no more.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<(u64, T)>> + use<'a, T> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let mut input = core::mem::take(&mut rest);
            let next =
                (!input.is_empty()).then(|| u64::take(&mut input).zip(T::take(&mut input)))?;
            rest = if next.is_some() { input } else { &[] };
            Some(next)
        })
    }
}

impl<'a, T: Wire<'a>> Wire<'a> for Steps<'a, T> {
    fn put(&self, out: &mut impl Extend<u8>) {
        self.0.put(out);
    }

    fn take(input: &mut &'a [u8]) -> Option<Self> {
        Wire::take(input).map(Steps::new)
    }
}

/// Declares a struct that is written as its fields in order, or an enum that is written as the
/// variant's position in one byte and then its fields.
macro_rules! wire {
    ($(#[$doc:meta])* struct $name:ident<$a:lifetime> {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) struct $name<$a> { $($(#[$field_doc])* pub(crate) $field: $type,)* }

        impl<$a> Wire<$a> for $name<$a> {
            fn put(&self, out: &mut impl Extend<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &$a [u8]) -> Option<Self> {
                Some($name { $($field: Wire::take(input)?,)* })
            }
        }
    };
    ($(#[$doc:meta])* enum $name:ident<$a:lifetime> {
        $($(#[$variant_doc:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name<$a> { $($(#[$variant_doc])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            enum Tag { $($variant,)* }

            impl<$a> Wire<$a> for $name<$a> {
                fn put(&self, out: &mut impl Extend<u8>) {
                    match self {
                        $($name::$variant $({ $($field),* })? => {
                            out.extend([Tag::$variant as u8]);
                            $($($field.put(out);)*)?
                        })*
                    }
                }

                fn take(input: &mut &$a [u8]) -> Option<Self> {
                    match *input.split_off_first()? {
                        $(tag if tag == Tag::$variant as u8 => {
                            Some($name::$variant $({ $($field: Wire::take(input)?),* })?)
                        })*
                        _ => None,
                    }
                }
            }
        };
    };
}

#[cfg(test)]
mod tests {
    use super::super::{Piece, Source};
    use super::*;

    #[test]
    fn steps_are_read_as_they_were_written_and_a_cut_list_is_no_shorter_list() {
        let source = Source::Staged { path: c"1" };
        let mount =
            Piece::Mount { source, target: c"/a", writable: false, devices: true, optional: false };
        let (pieces, mut bytes, mut ends) =
            ([Piece::StageFile { path: c"1" }, mount], Vec::new(), vec![0]);
        for (id, piece) in (7u64..).zip(pieces) {
            id.put(&mut bytes);
            piece.put(&mut bytes);
            ends.push(bytes.len());
        }
        let read = |bytes| Steps::<Piece<'_>>::new(bytes).iter().collect::<Option<Vec<_>>>();
        assert_eq!(read(&bytes), Some(vec![(7, pieces[0]), (8, pieces[1])]));
        for cut in (0..bytes.len()).filter(|cut| !ends.contains(cut)) {
            assert_eq!(read(&bytes[..cut]), None, "{cut}");
        }
    }
}
