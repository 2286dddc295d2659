//! backends.conf.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| olliesrv::backend::fuzzing::backends_conf(input));
