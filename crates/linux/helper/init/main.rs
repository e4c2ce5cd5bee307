#![no_std]
#![no_main]

#[path = "../rt/mod.rs"]
mod rt;

fn main(_args: rt::Strings, _env: rt::Strings) -> u8 {
    125
}
