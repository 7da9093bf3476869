//! Checking a router's rule, which Traefik would only log, and finding the hosts that it names.

use super::Protocol;

/// Each matcher, and the most arguments that it takes in version 3 of the syntax.
const HTTP: &[(&str, usize)] = &[
    ("Host", 1),
    ("HostRegexp", 1),
    ("Path", 1),
    ("PathPrefix", 1),
    ("PathRegexp", 1),
    ("Method", 1),
    ("Header", 2),
    ("HeaderRegexp", 2),
    ("Query", 2),
    ("QueryRegexp", 2),
    ("ClientIP", 1),
];
const TCP: &[(&str, usize)] = &[("HostSNI", 1), ("HostSNIRegexp", 1), ("ClientIP", 1), ("ALPN", 1)];
const VERSION_2: [&str; 3] = ["HostHeader", "Headers", "HeadersRegexp"];

/// The requests that a rule can match.
#[derive(Default)]
pub struct Reach {
    /// In lower case.
    pub hosts: Vec<String>,
    /// It matches no other host.
    pub is_confined: bool,
}

/// What is known of the whole rule, or of a part in brackets, as far as it has been read.
#[derive(Default)]
struct Group {
    is_negated: bool,
    /// One of the terms since the last `||` admits only the named hosts.
    names_hosts: bool,
    /// An earlier alternative admits others.
    is_open: bool,
}

impl Group {
    fn is_confined(&self) -> bool {
        self.names_hosts && !self.is_open && !self.is_negated
    }
}

pub fn reach(rule: &str, protocol: Protocol, is_version_2: bool) -> Result<Reach, String> {
    let (mut rest, mut hosts) = (rule, Vec::new());
    let (mut group, mut outer) = (Group::default(), Vec::new());
    loop {
        let mut is_negated = false;
        while let Some(opening) = ["(", "!"].into_iter().find(|sign| skip(&mut rest, sign)) {
            if opening == "(" {
                outer.push(std::mem::replace(&mut group, Group { is_negated, ..Group::default() }));
            }
            is_negated = opening == "!";
        }
        let (matcher, arguments) = call(&mut rest)?;
        check(matcher, arguments.len(), protocol, is_version_2)?;
        if ["Host", "HostHeader", "HostSNI"].iter().any(|name| name.eq_ignore_ascii_case(matcher))
            && !is_negated
            && !arguments.iter().any(|host| host.contains('*'))
        {
            group.names_hosts = true;
            hosts.extend(arguments.iter().map(|host| host.trim_end_matches('.').to_lowercase()));
        }
        while let Some(parent) = outer.pop_if(|_| skip(&mut rest, ")")) {
            let inner = std::mem::replace(&mut group, parent);
            group.names_hosts |= inner.is_confined();
        }
        if skip(&mut rest, "||") {
            group.is_open |= !std::mem::take(&mut group.names_hosts);
        } else if !skip(&mut rest, "&&") {
            return match rest.trim() {
                "" if outer.is_empty() => Ok(Reach { hosts, is_confined: group.is_confined() }),
                "" => Err("lacks a `)`".into()),
                rest => Err(format!("needs && or || before \"{rest:.30}\"")),
            };
        }
    }
}

fn skip(rest: &mut &str, sign: &str) -> bool {
    rest.trim_start().strip_prefix(sign).map(|after| *rest = after).is_some()
}

fn call<'a>(rest: &mut &'a str) -> Result<(&'a str, Vec<&'a str>), String> {
    let (matcher, after) =
        rest.split_once('(').ok_or("needs a matcher, such as Host(`example.com`)")?;
    *rest = after;
    let (matcher, mut arguments) = (matcher.trim(), Vec::new());
    loop {
        let quote = ["`", "\""].into_iter().find(|quote| skip(rest, quote));
        let (argument, after) = (quote.and_then(|quote| rest.split_once(quote)))
            .ok_or_else(|| format!("needs {matcher}'s arguments between backticks"))?;
        if quote == Some("\"") && argument.contains('\\') {
            return Err("has a backslash between double quotes; use backticks".into());
        }
        arguments.push(argument);
        *rest = after;
        if skip(rest, ")") {
            return Ok((matcher, arguments));
        } else if !skip(rest, ",") {
            return Err(format!("lacks a `)` after {matcher}'s arguments"));
        }
    }
}

fn check(
    matcher: &str,
    given: usize,
    protocol: Protocol,
    is_version_2: bool,
) -> Result<(), String> {
    let matchers = if protocol == Protocol::Http { HTTP } else { TCP };
    let is_it = |name: &str| name.eq_ignore_ascii_case(matcher);
    let most = matchers.iter().find(|(name, _)| is_it(name)).map(|(_, most)| *most);
    if most.is_none() && !VERSION_2.into_iter().any(is_it) {
        let names: Vec<_> = matchers.iter().map(|(name, _)| *name).collect();
        Err(format!("has the matcher \"{matcher:.30}\", which is none of {}", names.join(", ")))
    } else if most.is_none_or(|most| given > most) && !is_version_2 {
        Err(format!(
            "uses {matcher} as Traefik 2 did; rewrite it, or set the router's ruleSyntax=v2"
        ))
    } else {
        Ok(())
    }
}
