//! The options that tags may set, named as in Traefik's reference for dynamic configuration.
//!
//! Traefik drops a whole document for one unknown option or one value of the wrong type, so only
//! what is listed here reaches it. Options that read files on Traefik's host are left out.

use self::Type::*;
use super::{Part, Protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    /// Texts with commas between them.
    List,
    Flag,
    Number,
    Duration,
    /// A table that `true` turns on with its defaults.
    Switch,
}

/// Space-separated paths under a prefix. `*` is a header's name, and `[]` a position in a list.
type Group = (&'static str, Type, &'static str);

const ROUTER: &[Group] = &[("", List, "entryPoints"), ("", Text, "service")];

const ROUTER_WITH_RULE: &[Group] = &[
    ("", Text, "rule ruleSyntax"),
    ("", List, "middlewares"),
    ("", Number, "priority"),
    ("", Switch, "tls"),
    ("tls.", Text, "certResolver options domains.[].main"),
    ("tls.", List, "domains.[].sans"),
];

const HTTP_ROUTER: &[Group] = &[("observability.", Flag, "accessLogs metrics tracing")];
const TCP_ROUTER: &[Group] = &[("tls.", Flag, "passthrough")];

const SERVICE: &[Group] = &[("loadBalancer.", Text, "server.port")];

const HTTP_SERVICE: &[Group] = &[
    ("loadBalancer.", Text, "server.scheme serversTransport strategy"),
    ("loadBalancer.", Flag, "passHostHeader"),
    ("loadBalancer.", Duration, "responseForwarding.flushInterval"),
    ("loadBalancer.", Switch, "sticky sticky.cookie"),
    ("loadBalancer.sticky.cookie.", Text, "name sameSite path domain"),
    ("loadBalancer.sticky.cookie.", Flag, "secure httpOnly"),
    ("loadBalancer.sticky.cookie.", Number, "maxAge"),
    ("loadBalancer.healthCheck.", Text, "path scheme mode method hostname headers.*"),
    ("loadBalancer.healthCheck.", Duration, "interval timeout"),
    ("loadBalancer.healthCheck.", Number, "status"),
    ("loadBalancer.healthCheck.", Flag, "followRedirects"),
];

const TCP_SERVICE: &[Group] = &[
    ("loadBalancer.", Text, "serversTransport"),
    ("loadBalancer.", Flag, "server.tls"),
    ("loadBalancer.", Number, "proxyProtocol.version"),
];

const HTTP_MIDDLEWARE: &[Group] = &[
    ("", Switch, "compress contentType"),
    ("addPrefix.", Text, "prefix"),
    ("basicAuth.", List, "users"),
    ("basicAuth.", Text, "realm headerField"),
    ("basicAuth.", Flag, "removeHeader"),
    ("buffering.", Number, "maxRequestBodyBytes memRequestBodyBytes"),
    ("buffering.", Number, "maxResponseBodyBytes memResponseBodyBytes"),
    ("buffering.", Text, "retryExpression"),
    ("chain.", List, "middlewares"),
    ("circuitBreaker.", Text, "expression"),
    ("circuitBreaker.", Duration, "checkPeriod fallbackDuration recoveryDuration"),
    ("circuitBreaker.", Number, "responseCode"),
    ("compress.", List, "excludedContentTypes includedContentTypes encodings"),
    ("compress.", Number, "minResponseBodyBytes"),
    ("compress.", Text, "defaultEncoding"),
    ("digestAuth.", List, "users"),
    ("digestAuth.", Text, "realm headerField"),
    ("digestAuth.", Flag, "removeHeader"),
    ("errors.", List, "status"),
    ("errors.", Text, "service query"),
    ("forwardAuth.", Text, "address authResponseHeadersRegex headerField"),
    ("forwardAuth.", List, "authResponseHeaders authRequestHeaders addAuthCookiesToResponse"),
    ("forwardAuth.", Flag, "trustForwardHeader tls.insecureSkipVerify forwardBody"),
    ("forwardAuth.", Flag, "preserveLocationHeader preserveRequestMethod"),
    ("forwardAuth.", Number, "maxBodySize"),
    ("grpcWeb.", List, "allowOrigins"),
    ("headers.", Text, "customRequestHeaders.* customResponseHeaders.* sslProxyHeaders.*"),
    ("headers.", Text, "customFrameOptionsValue customBrowserXSSValue publicKey referrerPolicy"),
    ("headers.", Text, "contentSecurityPolicy contentSecurityPolicyReportOnly permissionsPolicy"),
    ("headers.", List, "accessControlAllowHeaders accessControlAllowMethods allowedHosts"),
    ("headers.", List, "accessControlAllowOriginList accessControlAllowOriginListRegex"),
    ("headers.", List, "accessControlExposeHeaders hostsProxyHeaders"),
    ("headers.", Number, "accessControlMaxAge stsSeconds"),
    ("headers.", Flag, "accessControlAllowCredentials addVaryHeader stsIncludeSubdomains"),
    ("headers.", Flag, "stsPreload forceSTSHeader frameDeny contentTypeNosniff"),
    ("headers.", Flag, "browserXssFilter isDevelopment"),
    ("inFlightReq.", Number, "amount sourceCriterion.ipStrategy.depth"),
    ("inFlightReq.sourceCriterion.", List, "ipStrategy.excludedIPs"),
    ("inFlightReq.sourceCriterion.", Text, "requestHeaderName"),
    ("inFlightReq.sourceCriterion.", Flag, "requestHost"),
    ("ipAllowList.", List, "sourceRange ipStrategy.excludedIPs"),
    ("ipAllowList.", Number, "ipStrategy.depth rejectStatusCode"),
    ("ipWhiteList.", List, "sourceRange ipStrategy.excludedIPs"),
    ("ipWhiteList.", Number, "ipStrategy.depth"),
    ("passTLSClientCert.", Flag, "pem"),
    ("rateLimit.", Number, "average burst sourceCriterion.ipStrategy.depth"),
    ("rateLimit.", Duration, "period"),
    ("rateLimit.sourceCriterion.", List, "ipStrategy.excludedIPs"),
    ("rateLimit.sourceCriterion.", Text, "requestHeaderName"),
    ("rateLimit.sourceCriterion.", Flag, "requestHost"),
    ("redirectRegex.", Text, "regex replacement"),
    ("redirectRegex.", Flag, "permanent"),
    ("redirectScheme.", Text, "scheme port"),
    ("redirectScheme.", Flag, "permanent"),
    ("replacePath.", Text, "path"),
    ("replacePathRegex.", Text, "regex replacement"),
    ("retry.", Number, "attempts"),
    ("retry.", Duration, "initialInterval"),
    ("stripPrefix.", List, "prefixes"),
    ("stripPrefix.", Flag, "forceSlash"),
    ("stripPrefixRegex.", List, "regex"),
];

const TCP_MIDDLEWARE: &[Group] = &[
    ("inFlightConn.", Number, "amount"),
    ("", List, "ipAllowList.sourceRange ipWhiteList.sourceRange"),
];

/// Every option of a part, as a dotted path.
pub fn options(protocol: Protocol, part: Part) -> impl Iterator<Item = (String, Type)> {
    let groups: &[&[Group]] = match (protocol, part) {
        (Protocol::Http, Part::Router) => &[ROUTER, ROUTER_WITH_RULE, HTTP_ROUTER],
        (Protocol::Tcp, Part::Router) => &[ROUTER, ROUTER_WITH_RULE, TCP_ROUTER],
        (Protocol::Udp, Part::Router) => &[ROUTER],
        (Protocol::Http, Part::Service) => &[SERVICE, HTTP_SERVICE],
        (Protocol::Tcp, Part::Service) => &[SERVICE, TCP_SERVICE],
        (Protocol::Udp, Part::Service) => &[SERVICE],
        (Protocol::Http, Part::Middleware) => &[HTTP_MIDDLEWARE],
        (Protocol::Tcp, Part::Middleware) => &[TCP_MIDDLEWARE],
        (Protocol::Udp, Part::Middleware) => &[],
    };
    groups.iter().copied().flatten().flat_map(|&(prefix, kind, paths)| {
        paths.split(' ').map(move |path| (format!("{prefix}{path}"), kind))
    })
}
