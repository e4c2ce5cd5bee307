//! The image that a command runs in: the user's, or an empty one of ours.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;

use bollard::errors::Error;
use bollard::query_parameters::CreateImageOptions;
use futures_util::TryStreamExt;
use provebox_core::Unavailable;
use provebox_core::text::word;

use crate::engine::{Engine, answer, message, status};
use crate::host;

const EMPTY: &str = "localhost/provebox-empty";

/// An image that the engine has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    pub(crate) id: String,
    /// Whether it is ours, which has nothing but the links at the top of the host's file system.
    pub(crate) is_empty: bool,
    /// Its variables, each as `NAME=VALUE`.
    pub(crate) env: Vec<String>,
    /// Where it asks for writable volumes.
    pub(crate) volumes: Vec<String>,
}

impl Image {
    /// It is never pulled: running a command does not reach for the network.
    pub(crate) async fn named(engine: &Engine, name: &str) -> Result<Self, Unavailable> {
        let missing = || {
            Unavailable::new(
                format!("the engine has no image {}", word(name)),
                format!("run `docker pull {}`, or correct the name", word(name)),
            )
        };
        // The name becomes part of a URL.
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-:@".contains(c))
        };
        if !name.split('/').all(is_part) {
            let cause = format!("{} is not the name of an image", word(name));
            return Err(Unavailable::new(cause, "write it as NAME, NAME:TAG or an id"));
        }
        match Image::inspect(engine, name).await {
            Err(error) if matches!(status(&error), Some(400 | 404)) => Err(missing()),
            result => result.map_err(|error| failed("look up the image", &error)),
        }
    }

    /// Imports it if the engine lacks it.
    pub(crate) async fn empty(engine: &Engine) -> Result<Self, Unavailable> {
        if !cfg!(target_os = "linux") || !engine.is_native {
            return Err(Unavailable::new(
                "the engine runs in a virtual machine, where this host's programs do not",
                "name an image with --image",
            ));
        }
        let links = host::top_links();
        let mut hasher = DefaultHasher::new();
        links.hash(&mut hasher);
        let name = format!("{EMPTY}:{:016x}", hasher.finish());
        let found = async {
            match Image::inspect(engine, &name).await {
                Err(error) if status(&error) == Some(404) => {}
                result => return result,
            }
            let options = CreateImageOptions {
                from_src: Some("-".into()),
                // Podman 4 ignores the field for the tag, and every engine takes one here.
                repo: Some(name.clone()),
                ..Default::default()
            };
            let body = bollard::body_full(archive(&links)?.into());
            let progress = engine.api.create_image(Some(options), Some(body), None);
            answer(progress.try_collect::<Vec<_>>()).await?;
            Image::inspect(engine, &name).await
        };
        let image = found.await.map_err(|error| failed("import an empty image", &error))?;
        Ok(Image { is_empty: true, ..image })
    }

    async fn inspect(engine: &Engine, name: &str) -> Result<Self, Error> {
        let found = answer(engine.api.inspect_image(name)).await?;
        let config = found.config.unwrap_or_default();
        Ok(Image {
            id: found.id.ok_or_else(|| io::Error::other("it has no id"))?,
            is_empty: false,
            env: config.env.unwrap_or_default(),
            volumes: config.volumes.unwrap_or_default(),
        })
    }
}

fn failed(what: &str, error: &Error) -> Unavailable {
    let cause = format!("the engine could not {what} ({})", message(error));
    Unavailable::new(cause, "check that it works, with `docker info`")
}

fn archive(links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<Vec<u8>> {
    let header = |kind| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(0);
        header
    };
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_data(&mut header(tar::EntryType::Directory), "etc", io::empty())?;
    for (name, text) in links {
        archive.append_link(&mut header(tar::EntryType::Symlink), name, text)?;
    }
    archive.into_inner()
}
