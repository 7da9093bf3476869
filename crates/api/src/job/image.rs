//! References to container images, by the grammar of the OCI distribution specification.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use bidwell_core::InvalidValue;

use super::JobSpec;

const DOCKER_HUB: &str = "docker.io";
/// Registries accept no more.
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Image {
    /// `sha256:…` alone: an image that the engine already has.
    Id(String),
    Tag(Repository, String),
    Digest(Repository, String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    /// Absent where the name leaves Docker Hub implied.
    pub registry: Option<String>,
    path: String,
}

impl Repository {
    pub fn host(&self) -> &str {
        self.registry.as_deref().filter(|host| *host != "index.docker.io").unwrap_or(DOCKER_HUB)
    }
}

/// In full, so that two spellings of one repository read the same.
impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_official = self.host() == DOCKER_HUB && !self.path.contains('/');
        write!(f, "{}/{}{}", self.host(), if is_official { "library/" } else { "" }, self.path)
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Id(id) => f.write_str(id),
            Self::Tag(repository, tag) => write!(f, "{repository}:{tag}"),
            Self::Digest(repository, digest) => write!(f, "{repository}@{digest}"),
        }
    }
}

impl FromStr for Image {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        parse(text).map_err(|cause| InvalidValue::new(text, cause))
    }
}

fn parse(text: &str) -> Result<Image, &'static str> {
    const BAD_DIGEST: &str = "has a digest that is not `sha256:` and 64 lower-case hex digits";
    if text.starts_with("sha256:") {
        return is_digest(text).then(|| Image::Id(text.into())).ok_or(BAD_DIGEST);
    }
    if text.contains("://") {
        return Err("is a URL; leave out the scheme, as in registry.example.com/shop/web:1.4");
    }
    let (named, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
    let tagged = named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.unwrap_or((named, "latest"));
    let repository = repository(name)?;
    if !is_tag(tag) {
        return Err("has a tag that is not 1 to 128 letters, digits, `_`, `.` and `-`");
    }
    match digest {
        None => Ok(Image::Tag(repository, tag.into())),
        Some(digest) if is_digest(digest) => Ok(Image::Digest(repository, digest.into())),
        Some(_) => Err(BAD_DIGEST),
    }
}

fn repository(name: &str) -> Result<Repository, &'static str> {
    let hosted = name
        .split_once('/')
        .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
    let (registry, path) = hosted.map_or((None, name), |(host, path)| (Some(host), path));
    registry.map_or(Ok(()), check_registry)?;
    if name.len() > MAX_NAME_BYTES {
        Err("has a name of more than 255 characters")
    } else if path.contains(char::is_uppercase) {
        Err("has capitals in its name, which must be lower case")
    } else if !path.split('/').all(is_component) {
        Err("is not an image's name, such as nginx:1.27 or registry.example.com/shop/web:1.4")
    } else {
        Ok(Repository { registry: registry.map(Into::into), path: path.into() })
    }
}

fn check_registry(registry: &str) -> Result<(), &'static str> {
    const MALFORMED: &str = "names a registry that is not a host with an optional port";
    let with_port = registry.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
    let (host, port) = with_port.unwrap_or((registry, "443"));
    if !port.bytes().all(|byte| byte.is_ascii_digit()) || !matches!(port.parse(), Ok(1..=u16::MAX))
    {
        return Err(MALFORMED);
    }
    let is_label = |label: &str| {
        let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain && !label.is_empty() && label.trim_matches('-') == label
    };
    let address: IpAddr = match url::Host::parse(host).map_err(|_| MALFORMED)? {
        url::Host::Ipv6(address) => address.into(),
        _ if !host.split('.').all(is_label) => return Err(MALFORMED),
        url::Host::Ipv4(address) => address.into(),
        url::Host::Domain(_) => return Ok(()),
    };
    let refusal = "names a link-local or multicast address, which is never called";
    JobSpec::may_call(address).then_some(()).ok_or(refusal)
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_spelt_out_in_full() {
        let digest = format!("sha256:{}", "0a".repeat(32));
        for (text, full) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("index.docker.io/nginx:1.27", "docker.io/library/nginx:1.27"),
            ("shop/a__b--c.d:V_1", "docker.io/shop/a__b--c.d:V_1"),
            ("localhost/web", "localhost/web:latest"),
            ("host:5000/web", "host:5000/web:latest"),
            ("host:5000", "docker.io/library/host:5000"),
            ("[::1]:5000/web:1", "[::1]:5000/web:1"),
            (&format!("a.test/web:1@{digest}"), &format!("a.test/web@{digest}")),
            (&digest, &digest),
        ] {
            assert_eq!(text.parse::<Image>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_bad_reference_is_told_its_fault() {
        for (text, cause) in [
            ("", "not an image's name"),
            ("my web", "not an image's name"),
            ("a.test/../web", "not an image's name"),
            ("web?all=1", "not an image's name"),
            ("Web", "lower case"),
            ("web:", "tag"),
            ("web:-1", "tag"),
            ("web@sha256:abc", "digest"),
            ("sha256:abc", "digest"),
            ("https://a.test/web", "scheme"),
            ("a.test:99999/web", "registry"),
            ("a_b.test/web", "registry"),
            ("224.0.0.1/web", "never called"),
            (&"a".repeat(256), "255"),
        ] {
            let error = text.parse::<Image>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
