//! Feeds every command with mutated files, as they are and with their checksums corrected.
#![no_main]

#[path = "../tests/suite/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut resealed = bytes.to_vec();
    exercise::reseal(&mut resealed);
    // Few mutants keep their checksums, and most of those that do not stop at the same place.
    if resealed != bytes && crc32fast::hash(bytes).is_multiple_of(8) {
        exercise::exercise(bytes.to_vec());
    }
    exercise::exercise(resealed);
});
