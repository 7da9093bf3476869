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

/// The hosts, in lower case.
pub fn hosts(rule: &str, protocol: Protocol, is_version_2: bool) -> Result<Vec<String>, String> {
    let (mut rest, mut depth, mut hosts) = (rule, 0usize, Vec::new());
    loop {
        while let Some(opening) = ["(", "!"].into_iter().find(|sign| skip(&mut rest, sign)) {
            depth += usize::from(opening == "(");
        }
        let (matcher, arguments) = call(&mut rest)?;
        check(matcher, arguments.len(), protocol, is_version_2)?;
        if ["Host", "HostHeader", "HostSNI"].iter().any(|name| name.eq_ignore_ascii_case(matcher)) {
            let named = arguments.into_iter().filter(|host| *host != "*");
            hosts.extend(named.map(|host| host.trim_end_matches('.').to_lowercase()));
        }
        while depth > 0 && skip(&mut rest, ")") {
            depth -= 1;
        }
        if !skip(&mut rest, "&&") && !skip(&mut rest, "||") {
            return match (rest.trim(), depth) {
                ("", 0) => Ok(hosts),
                ("", _) => Err("lacks a `)`".into()),
                (rest, _) => Err(format!("needs && or || before \"{rest:.30}\"")),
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
