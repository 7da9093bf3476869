//! Reading one tag: what it names, and its value as the type that Traefik expects.

use serde_json::{Value, json};

use super::options::{Type, options};
use super::{Name, Part, Protocol};

/// Far below the 1,024 characters past which YAML refuses a key.
const MAX_KEY_BYTES: usize = 128;
/// Of a plugin's options, which have no fixed shape.
const MAX_OPTION_DEPTH: usize = 8;
/// Go's durations end at 292 years.
const LONGEST_SECONDS: f64 = 1e9;

pub struct Label {
    pub name: Name,
    /// In Traefik's own spelling. A position in a list is written `[0]`.
    pub path: Vec<String>,
    /// Null for a table that is switched off.
    pub value: Value,
}

impl Label {
    /// `key` is what follows `traefik.`.
    pub fn parse(key: &str, value: &str) -> Result<Self, String> {
        let key = key.replace('[', ".[");
        let words: Vec<_> = key.split('.').collect();
        let shape = "is not traefik.enable or traefik.{http,tcp,udp}.\
                     {routers,services,middlewares}.NAME.OPTION";
        let [protocol, part, name, option @ ..] = &words[..] else { return Err(shape.into()) };
        let protocol = Protocol::ALL.into_iter().find(|one| is(one.word(), protocol));
        let part = Part::ALL.into_iter().find(|one| is(one.word(), part));
        let (Some(protocol), Some(part), [_, ..]) = (protocol, part, option) else {
            return Err(shape.into());
        };
        let name = Name::new(protocol, part, name)?;
        let (path, kind) = find(protocol, part, option)?;
        // Traefik's decoder marks lists with this character.
        if value.contains('║') {
            return Err("contains `║`, which Traefik cannot read".into());
        }
        Ok(Self { name, path, value: typed(value, kind)? })
    }
}

fn is(word: &str, given: &str) -> bool {
    word.eq_ignore_ascii_case(given)
}

pub fn is_key(word: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    (1..=MAX_KEY_BYTES).contains(&word.len()) && word.bytes().all(is_allowed)
}

fn find(protocol: Protocol, part: Part, given: &[&str]) -> Result<(Vec<String>, Type), String> {
    if (protocol, part) == (Protocol::Http, Part::Middleware)
        && let [first, rest @ ..] = given
        && is("plugin", first)
    {
        if !(2..=MAX_OPTION_DEPTH).contains(&rest.len()) || !rest.iter().all(|word| is_key(word)) {
            return Err("is not plugin.NAME.OPTION, in letters, digits, `-` and `_`".into());
        }
        return Ok((["plugin"].iter().chain(rest).map(|&word| word.into()).collect(), Type::Text));
    }
    let found = options(protocol, part).find_map(|(path, kind)| Some((spelt(&path, given)?, kind)));
    found.ok_or_else(|| {
        let given = given.join(".").to_lowercase();
        let paths = options(protocol, part).map(|(path, _)| path);
        let nearest = paths.map(|path| (strsim::levenshtein(&given, &path.to_lowercase()), path));
        match nearest.min().filter(|(distance, _)| *distance <= 3) {
            Some((_, path)) => format!("has an unknown option; did you mean `{path}`?"),
            None => "has an option that Bidwell does not pass on to Traefik".into(),
        }
    })
}

/// The given words in the spelling of `path`, if they match it.
fn spelt(path: &str, given: &[&str]) -> Option<Vec<String>> {
    let words = path.split('.').zip(given).map(|(word, &given)| match word {
        "*" => is_key(given).then(|| given.to_owned()),
        "[]" => {
            let position: u8 = given.strip_prefix('[')?.strip_suffix(']')?.parse().ok()?;
            Some(format!("[{position:03}]"))
        }
        _ => is(word, given).then(|| word.to_owned()),
    });
    words.collect::<Option<_>>().filter(|_| path.split('.').count() == given.len())
}

pub fn flag(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("must be true or false".into()),
    }
}

fn typed(text: &str, kind: Type) -> Result<Value, String> {
    Ok(match kind {
        Type::Text => text.into(),
        Type::List if text.split(',').any(|item| item.trim().is_empty()) => {
            return Err("has an empty entry in its list".into());
        }
        Type::List => text.split(',').map(str::trim).collect(),
        Type::Flag => flag(text)?.into(),
        Type::Switch if flag(text)? => json!({}),
        Type::Switch => Value::Null,
        Type::Number => text.parse::<i64>().map_err(|_| "must be a whole number")?.into(),
        Type::Duration if seconds(text).is_some_and(|total| total <= LONGEST_SECONDS) => {
            text.into()
        }
        Type::Duration => return Err("must be a duration such as 500ms, 10s or 1h30m".into()),
    })
}

/// Reads a duration as Traefik does: whole seconds, or Go's numbers with units.
fn seconds(mut text: &str) -> Option<f64> {
    if let Ok(whole) = text.parse::<u32>() {
        return Some(whole.into());
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = None;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|character| !is_numeric(character))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        let units = [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.), ("m", 60.), ("h", 3600.)];
        let (_, scale) = units.into_iter().find(|(name, _)| *name == unit)?;
        *total.get_or_insert(0.0) += number.parse::<f64>().ok()? * scale;
        text = rest;
    }
    total
}
