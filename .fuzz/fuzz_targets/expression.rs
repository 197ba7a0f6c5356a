//! The manual's examples make a good first corpus.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| flowfile::expr::fuzz::template(input));
