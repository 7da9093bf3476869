use std::fs;
use std::os::unix::fs::MetadataExt;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::EntryType::{Char, Directory, Fifo, GNULongName, Link, Regular, Symlink};
use tempfile::TempDir;
use zip::write::SimpleFileOptions;

use super::*;

const LIMIT: u64 = 100_000;

/// Each entry has a path, a type, and its content or target. The builder's own checks are bypassed.
fn tar(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(path, kind, text) in entries {
        let (target, content) =
            if matches!(kind, Link | Symlink) { (text, "") } else { ("", text) };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(0o6777);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(path: &str, link: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().unix_permissions(0o750);
    archive.start_file(path, options).unwrap();
    archive.write_all(b"x").unwrap();
    archive.add_symlink("link", link, options).unwrap();
    archive.finish().unwrap().into_inner()
}

/// Unpacks into `in`, and checks that nothing beside it has changed.
fn unpacked(mut fields: Value, bytes: &[u8]) -> Result<TempDir, String> {
    (fields["url"], fields["checksum"]) = (json!("http://localhost/v1.2"), json!("00".repeat(32)));
    let outer = TempDir::new().unwrap();
    let download = outer.path().join("download");
    fs::write(&download, bytes).unwrap();
    let tree = Tree::open(outer.path(), None).unwrap().below("in".as_ref()).unwrap();
    let (artifact, cancelled) = (serde_json::from_value(fields).unwrap(), false.into());
    let mut budget = Budget::new(LIMIT, &cancelled);
    let result = unpack(&artifact, File::open(&download).unwrap(), &tree, &mut budget);
    assert_eq!(fs::read_dir(&outer).unwrap().count(), 2);
    assert!(fs::read(&download).unwrap() == bytes && download.metadata().unwrap().nlink() == 1);
    result.map(|_| outer).map_err(|error| format!("{error:#}"))
}

#[test]
fn archives_keep_their_files_and_inner_links_but_no_special_bits() {
    let archive = tar(&[
        ("./top/", Directory, ""),
        ("README", Regular, "dropped"),
        ("./top/bin/a", Regular, "x"),
        ("top/lib/soft", Symlink, "../bin/a"),
        ("top/hard", Link, "top/bin/a"),
    ]);
    for bytes in [gzip(&archive), archive] {
        let out = unpacked(json!({"strip": 1}), &bytes).unwrap();
        for path in ["in/bin/a", "in/lib/soft", "in/hard"].map(|path| out.path().join(path)) {
            assert_eq!(fs::read(&path).unwrap(), b"x");
            assert_eq!(path.metadata().unwrap().mode() & 0o7777, 0o755);
        }
    }
    let out = unpacked(json!({}), &zip("bin/a", "bin/a")).unwrap();
    assert_eq!(out.path().join("in/link").metadata().unwrap().mode() & 0o7777, 0o750);
}

#[test]
fn what_is_not_meant_as_an_archive_stays_whole() {
    for (fields, name, bytes) in [
        (json!({"name": "app.jar"}), "app.jar", zip("a", "a")),
        (json!({"name": "a.zip", "unpack": false}), "a.zip", zip("a", "a")),
        (json!({}), "v1.2", gzip(b"no tar")),
    ] {
        let out = unpacked(fields, &bytes).unwrap();
        assert_eq!(fs::read(out.path().join("in").join(name)).unwrap(), bytes);
    }
}

#[test]
fn unsafe_or_broken_archives_are_refused() {
    let large = "x".repeat(2 << 20);
    for (bytes, cause) in [
        (tar(&[("../out", Regular, "x")]), "has `..`"),
        (tar(&[("/dev/null/out", Regular, "x")]), "is absolute"),
        (tar(&[("a", Symlink, "../download")]), "links out"),
        (tar(&[("a", Symlink, "/dev/null")]), "links out"),
        (tar(&[("a", Symlink, "."), ("b", Symlink, "a/..")]), "links out"),
        (tar(&[("a", Symlink, "."), ("a/b", Symlink, "..")]), "not a folder"),
        (tar(&[("a", Link, "../download")]), "has `..`"),
        (tar(&[("d/a", Symlink, ".."), ("b", Link, "d/a")]), "no earlier file"),
        (tar(&[("a", Char, "")]), "special file"),
        (tar(&[("a", Fifo, "")]), "special file"),
        (gzip(&tar(&[("a", Regular, &large)])), "that the cell allows"),
        (gzip(&tar(&[("././@LongLink", GNULongName, &large)])), "headers are too large"),
        (tar(&[("a", Regular, &large)])[..2000].to_vec(), "cut short"),
        (zip("../out", "a"), "has `..`"),
        (zip("a", "../download"), "links out"),
        (zip("a", "a")[..50].to_vec(), "cannot unpack"),
        (b"<html>".to_vec(), "not a tar"),
    ] {
        let error = unpacked(json!({"name": "a.tgz"}), &bytes).unwrap_err();
        assert!(error.contains(cause), "{error} lacks {cause}");
    }
}
