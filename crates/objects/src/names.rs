//! The syntaxes of names, keys and paths. Each check answers with the rule that was broken.

/// `Ok`, or the rule that the text breaks, worded to follow the text: `"A_b": must be …`.
pub type Verdict = Result<(), &'static str>;

/// One of this module's checks.
pub type Syntax = fn(&str) -> Verdict;

pub(crate) fn ensure(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

/// Whether `text` starts and ends with an `edge` byte, and has only those and `inner` between.
fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_label(text: &str) -> bool {
    is_word(text, is_lower_alphanumeric, b"-")
}

/// An RFC 1123 label: the names of namespaces, containers and volumes.
pub fn dns_label(text: &str) -> Verdict {
    ensure(text.len() <= 63, "must have at most 63 characters")?;
    ensure(
        is_label(text),
        "must be lowercase letters, digits and '-', with a letter or digit at each end",
    )
}

/// An RFC 1035 label, which starts with a letter: the names of Services.
pub(crate) fn dns_1035_label(text: &str) -> Verdict {
    dns_label(text)?;
    ensure(text.starts_with(|first: char| first.is_ascii_lowercase()), "must start with a letter")
}

/// An RFC 1123 subdomain: the names of most objects.
pub fn dns_subdomain(text: &str) -> Verdict {
    ensure(text.len() <= 253, "must have at most 253 characters")?;
    ensure(
        text.split('.').all(is_label),
        "must be lowercase letters, digits, '-' and '.', with a letter or digit at each end and \
         on both sides of each '.'",
    )
}

/// The name of a node that enrols, which is also the value of its hostname label.
pub fn node_name(text: &str) -> Verdict {
    dns_subdomain(text).and_then(|()| label_value(text))
}

/// A subdomain whose labels may hold `_`, as resolvers accept in search lists.
pub(crate) fn dns_search_domain(text: &str) -> Verdict {
    let is_label = |label: &str| {
        is_word(label.strip_prefix('_').unwrap_or(label), is_lower_alphanumeric, b"-_")
    };
    let domain = text.strip_suffix('.').unwrap_or(text);
    ensure(domain.len() <= 253, "must have at most 253 characters")?;
    ensure(text == "." || domain.split('.').all(is_label), "must be a lowercase domain name")
}

/// A domain name of two labels or more, with or without the final dot.
pub(crate) fn fully_qualified_domain(text: &str) -> Verdict {
    let domain = text.strip_suffix('.').unwrap_or(text);
    dns_subdomain(domain)?;
    ensure(domain.contains('.'), "must be a domain name with at least one '.'")?;
    domain.split('.').try_for_each(dns_label)
}

/// A name with an optional `domain/` prefix: the keys of labels, taints and finalizers.
pub fn qualified_name(text: &str) -> Verdict {
    let name = match text.split_once('/') {
        Some((prefix, name)) => {
            dns_subdomain(prefix).or(Err("the part before '/' must be a lowercase domain name"))?;
            name
        }
        None => text,
    };
    ensure(name.len() <= 63, "must have at most 63 characters, not counting a 'domain/' prefix")?;
    ensure(
        is_word(name, u8::is_ascii_alphanumeric, b"-_."),
        "must be letters, digits, '-', '_' and '.', with a letter or digit at each end, after an \
         optional 'domain/' prefix",
    )
}

/// A qualified name whose prefix may have capitals: the keys of annotations.
pub(crate) fn annotation_key(text: &str) -> Verdict {
    qualified_name(text).or_else(|_| qualified_name(&text.to_ascii_lowercase()))
}

/// A path under a domain, such as `example.com/controller`.
pub(crate) fn domain_prefixed_path(text: &str) -> Verdict {
    const RULE: &str = "must be a domain and a path, such as example.com/name";
    let (domain, path) = text.split_once('/').ok_or(RULE)?;
    let in_path = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:".contains(&byte);
    ensure(dns_subdomain(domain).is_ok() && !path.is_empty() && path.bytes().all(in_path), RULE)
}

/// The value of a label, which may be empty.
pub fn label_value(text: &str) -> Verdict {
    ensure(text.len() <= 63, "must have at most 63 characters")?;
    ensure(
        text.is_empty() || is_word(text, u8::is_ascii_alphanumeric, b"-_."),
        "must be empty, or letters, digits, '-', '_' and '.' with a letter or digit at each end",
    )
}

/// Anything that is safe as one step of a URL or a storage key: the names of RBAC objects.
pub fn path_segment(text: &str) -> Verdict {
    ensure(!matches!(text, "." | ".."), "must not be '.' or '..'")?;
    ensure(!text.contains(['/', '%']), "must not contain '/' or '%'")
}

/// A key of a Secret or ConfigMap, which becomes a file name in a volume.
pub fn data_key(text: &str) -> Verdict {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ensure(text.len() <= 253, "must have at most 253 characters")?;
    ensure(
        !text.is_empty() && text.bytes().all(allowed),
        "must be letters, digits, '-', '_' and '.'",
    )?;
    ensure(text != "." && !text.starts_with(".."), "must not be '.' or start with '..'")
}

/// The name of an environment variable.
pub fn variable_name(text: &str) -> Verdict {
    let allowed = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'=';
    ensure(
        !text.is_empty() && text.bytes().all(allowed),
        "must be printable ASCII characters other than '='",
    )
}

/// An IANA service name: the name of a container's port.
pub(crate) fn port_name(text: &str) -> Verdict {
    ensure(text.len() <= 15, "must have at most 15 characters")?;
    dns_label(text)?;
    ensure(!text.contains("--"), "must not have two '-' in a row")?;
    ensure(text.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain a letter")
}

/// The name of an HTTP header.
pub(crate) fn header_name(text: &str) -> Verdict {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    ensure(!text.is_empty() && text.bytes().all(allowed), "must be letters, digits and '-'")
}

/// The name of a kernel parameter, with `.` or `/` between its parts.
pub(crate) fn sysctl_name(text: &str) -> Verdict {
    ensure(text.len() <= 253, "must have at most 253 characters")?;
    ensure(
        text.split(['.', '/']).all(|part| is_word(part, is_lower_alphanumeric, b"-_")),
        "must be lowercase words with '.' or '/' between them, such as kernel.shm_rmid_forced",
    )
}

/// A file path that never steps up.
pub(crate) fn path_without_backsteps(text: &str) -> Verdict {
    ensure(text.split('/').all(|step| step != ".."), "must not have a '..' step")
}

/// A file path that stays inside the folder that it is joined to.
pub(crate) fn descending_path(text: &str) -> Verdict {
    ensure(!text.starts_with('/'), "must be a relative path")?;
    path_without_backsteps(text)
}

/// The path of a file in a volume, where names that start with `..` are the node's own.
pub(crate) fn volume_file_path(text: &str) -> Verdict {
    descending_path(text)?;
    ensure(!text.starts_with(".."), "must not start with '..'")
}

/// An IPv4 or IPv6 address.
pub(crate) fn ip_address(text: &str) -> Verdict {
    ensure(parse_ip(text).is_some(), "must be an IP address, such as 10.0.0.1 or 2001:db8::1")
}

/// An address range in CIDR notation.
pub(crate) fn ip_range(text: &str) -> Verdict {
    ensure(
        text.parse::<ipnet::IpNet>().is_ok(),
        "must be an address range, such as 10.0.0.0/24 or 2001:db8::/64",
    )
}

/// Reads an address as the API does, where IPv4 parts may have leading zeros and stay decimal.
pub fn parse_ip(text: &str) -> Option<std::net::IpAddr> {
    let padded = || {
        let mut parts = text.split('.');
        let mut octets = [0; 4];
        for octet in &mut octets {
            *octet = parts.next().filter(|part| !part.starts_with('+'))?.parse().ok()?;
        }
        parts.next().is_none().then(|| octets.into())
    };
    text.parse().ok().or_else(padded).map(|address: std::net::IpAddr| address.to_canonical())
}
