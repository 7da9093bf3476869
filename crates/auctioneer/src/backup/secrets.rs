//! The data folder's tokens, keys and certificates.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const EXTENSIONS: [&str; 7] = ["token", "key", "pem", "crt", "cert", "cer", "der"];
/// Every file in this subfolder counts, whatever its extension.
const TLS_FOLDER: &str = "tls";
/// Several times the largest bundle of certificates.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Whether a backup holds the file of this relative name. No such name leads out of the folder.
pub fn is_secret(name: &str) -> bool {
    let is_plain = |file: &str| !file.is_empty() && !file.starts_with('.') && !file.contains('/');
    let has_extension = |(_, extension): (&str, &str)| {
        EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    };
    match name.split_once('/') {
        Some((folder, file)) => folder == TLS_FOLDER && is_plain(file),
        None => is_plain(name) && name.rsplit_once('.').is_some_and(has_extension),
    }
}

/// Each with its relative name.
pub fn read(dir: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for folder in [dir.to_owned(), dir.join(TLS_FOLDER)].iter().filter(|path| path.is_dir()) {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let name = path.strip_prefix(dir)?.to_str().filter(|name| is_secret(name));
            let Some(name) = name.filter(|_| path.is_file()) else { continue };
            ensure!(
                path.metadata()?.len() <= MAX_FILE_BYTES,
                "{name} is larger than the limit of {MAX_FILE_BYTES} bytes"
            );
            let bytes = fs::read(&path).with_context(|| format!("cannot read {name}"))?;
            files.push((name.to_owned(), bytes));
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn only_secrets_inside_the_folder_count() {
        for name in ["admin.token", "ca.key", "CA.PEM", "tls/serial"] {
            assert!(is_secret(name), "{name}");
        }
        for name in
            ["state.db", "url", "../a.key", "/a.key", "tls/../../a.key", "tls/..", "x/a.key"]
        {
            assert!(!is_secret(name), "{name}");
        }
    }
}
