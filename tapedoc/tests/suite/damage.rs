//! Files that are not what they should be.

use std::fs;

use ampi::prelude::*;
use tape::Table;

use crate::exercise::{exercise, reseal};
use crate::support::{Folder, assert_has, committed};

#[test]
fn a_bad_file_gets_one_line_with_its_path_and_the_cause() {
    let (folder, good) = (Folder::with("branches.bin"), fs::read(committed("branches.bin")).unwrap());
    let changed = |at: usize| [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
    fs::create_dir(folder.path("folder")).unwrap();
    for (name, bytes, cause) in [
        ("missing", None, "No such file"),
        ("folder", None, "not a regular file"),
        ("nothing", Some(Vec::new()), "empty"),
        ("foreign", Some(b"%PDF-1.5, which is something else".to_vec()), "not a tape file"),
        ("newer", Some(changed(8)), "version 3"),
        ("short", Some(good[..good.len() / 2].to_vec()), "cut short"),
        ("changed", Some(changed(good.len() - 40)), "wrong checksum"),
        ("longer", Some([&good[..], b"more"].concat()), "follow the last part"),
    ] {
        bytes.inspect(|bytes| fs::write(folder.path(name), bytes).unwrap());
        for command in ["dump", "check", "stats", "grad", "graph", "report", "diff tape.bin"] {
            let ran = folder.tapedoc(&format!("{command} {name}"));
            assert_eq!((ran.status, ran.err.lines().count()), (1, 1), "{command} {name}: {}", ran.err);
            assert_has(&ran.err, &[&format!("{name}: "), cause]);
        }
    }
}

#[test]
fn a_cut_file_shows_what_precedes_the_cut() {
    let (folder, good) = (Folder::with("ops.bin"), fs::read(committed("ops.bin")).unwrap());
    fs::write(folder.path("cut.bin"), &good[..good.len() / 2]).unwrap();
    let columns =
        |text: String| text.lines().map(|line| line.split(',').take(5).collect()).collect::<Vec<String>>();
    let (all, shown) =
        (columns(folder.ok("dump tape.bin --csv")), columns(folder.tapedoc("dump cut.bin --csv").out));
    assert!(shown.len() > all.len() / 4 && all.starts_with(&shown));
    assert!(folder.tapedoc("dump cut.bin --latex").out.ends_with("\\end{longtable}\n\\end{document}\n"));
}

#[test]
fn damage_behind_correct_checksums_causes_no_panic() {
    for name in ["tour.bin", "branches.bin"] {
        change_each_byte(&fs::read(committed(name)).unwrap());
    }
    // Without communication, it can be compiled too.
    change_each_byte(&look_up(&Folder::new()));
}

fn change_each_byte(good: &[u8]) {
    let mut resealed = good.to_vec();
    reseal(&mut resealed);
    assert_eq!(resealed, good);
    let readable = (0..good.len()).filter(|&at| {
        let mut bytes = good.to_vec();
        bytes[at] ^= 1 << (at % 8);
        reseal(&mut bytes);
        exercise(bytes)
    });
    // A changed value is still a tape, and a changed count is not.
    assert!((good.len() / 10..good.len() * 9 / 10).contains(&readable.count()));
}

/// A tape with a look-up in 7 entries, and a guard at its second place.
fn look_up(folder: &Folder) -> Vec<u8> {
    folder.save("tape.bin", &[1.25, 0.5], |x| {
        let entry = Table::new(&[x[1]; 7]).at(x[0]);
        if entry < 0.75 { x[1].select(entry, x[0]) } else { entry }
    });
    fs::read(folder.path("tape.bin")).unwrap()
}

#[test]
fn records_that_name_what_the_tape_lacks_are_refused() {
    let folder = Folder::new();
    let good = look_up(&folder);
    // The data of later records comes first. Each constant follows the offsets of its record.
    for (constant, distance, forged, cause) in [
        (2.0, 0, &f64::to_le_bytes(3.0)[..], "unknown place"),
        (2.0, 0, &f64::to_le_bytes(0.0), "unknown place"),
        (2.0, 0, &f64::to_le_bytes(f64::NAN), "unknown place"),
        (7.0, 0, &f64::to_le_bytes(8.0), "a look-up does not fit its table"),
        (7.0, 8, &[1], "a look-up does not fit its table"),
        (7.0, 8, &[0], "used before it is computed"),
        (7.0, 4, &[0], "used before it is computed"),
        (7.0, 4, &[99], "used before it is computed"),
    ] {
        let mut bytes = good.clone();
        let at = good.windows(8).position(|own| own == f64::to_le_bytes(constant)).unwrap();
        bytes[at - distance..][..forged.len()].copy_from_slice(forged);
        reseal(&mut bytes);
        fs::write(folder.path("forged.bin"), bytes).unwrap();
        for command in ["check", "grad"] {
            let ran = folder.tapedoc(&format!("{command} forged.bin"));
            assert_eq!(ran.status, 1, "{command}, {forged:?}");
            assert_has(&(ran.out + &ran.err), &[cause]);
        }
    }
}
