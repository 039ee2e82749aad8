//! Reads the annotations, and reports each fault at its annotation.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::{Algorithm, Encoding, GENERATE, Material, Recipe, STATUS};
use crate::names;
use crate::validation::Field;

const PREFIX: &str = "secrets.bulkhead.dev/";
const KEYS: &str = "secrets.bulkhead.dev/keys";
const LIFETIME: &str = "secrets.bulkhead.dev/lifetime";
const REVISION: &str = "secrets.bulkhead.dev/revision";
const LENGTH: &str = "secrets.bulkhead.dev/length";
const ENCODING: &str = "secrets.bulkhead.dev/encoding";
const ALGORITHM: &str = "secrets.bulkhead.dev/algorithm";
const ACCOUNT: &str = "secrets.bulkhead.dev/service-account";
const SERVER: &str = "secrets.bulkhead.dev/server";

const MOST_KEYS: usize = 32;
const LENGTHS: RangeInclusive<usize> = 8..=4096;
const SHORTEST_LIFETIME: SignedDuration = SignedDuration::from_secs(10);
/// No token is issued for less.
const SHORTEST_KUBECONFIG: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_LIFETIME: SignedDuration = SignedDuration::from_hours(3650 * 24);

/// One value of [`GENERATE`].
#[derive(Clone, Copy)]
struct Form {
    options: &'static [&'static str],
    default_keys: &'static str,
    /// How many keys it fills, unless that may be any number.
    keys: Option<usize>,
    read: fn(Field) -> Material,
}

const FORMS: [(&str, Form); 4] = [
    (
        "random",
        Form { options: &[LENGTH, ENCODING], default_keys: "value", keys: None, read: random },
    ),
    (
        "ssh-key",
        Form {
            options: &[],
            default_keys: "ssh-privatekey,ssh-publickey",
            keys: Some(2),
            read: |_| Material::SshKey,
        },
    ),
    (
        "signing-key",
        Form {
            options: &[ALGORITHM],
            default_keys: "private.pem,public.pem",
            keys: Some(2),
            read: signing_key,
        },
    ),
    (
        "kubeconfig",
        Form {
            options: &[ACCOUNT, SERVER],
            default_keys: "kubeconfig",
            keys: Some(1),
            read: kubeconfig,
        },
    ),
];

/// Checks a Secret's annotations, and that the rest of it lets them be carried out.
pub(crate) fn validate(secret: Field) -> Option<Recipe> {
    let recipe = read(secret)?;
    let kind = secret.at("type");
    let holds_any_value = !kind.text().starts_with("kubernetes.io/")
        || matches!(kind.text(), "kubernetes.io/basic-auth" | "kubernetes.io/ssh-auth");
    kind.ensure(holds_any_value, format_args!("a Secret of this type cannot have {GENERATE}"));
    let is_final = recipe.lifetime.is_none()
        && recipe.account().is_none()
        && recipe.filled(secret.value()).len() == recipe.keys.len();
    if secret.at("immutable").is_true() && !is_final {
        secret.at("immutable").forbidden(
            "an immutable Secret cannot be filled or renewed; set this once a random value or a \
             key pair without a lifetime has been generated",
        );
    }
    Some(recipe)
}

/// Whether the controller is to fill `key`, so that the Secret may lack it for now.
pub(crate) fn asks_for(recipe: Option<&Recipe>, key: &str) -> bool {
    recipe.is_some_and(|recipe| recipe.keys.iter().any(|own| own == key))
}

/// The recipe, with defaults in place of whatever was reported as wrong.
pub(super) fn read(secret: Field) -> Option<Recipe> {
    let annotations = secret.at("metadata.annotations");
    let asked = annotations.key(GENERATE);
    let form = choice(asked, &FORMS);
    if asked.is_set() && form.is_none() {
        return None;
    }
    for (name, annotation) in annotations.entries().filter(|(name, _)| name.starts_with(PREFIX)) {
        let known = |form: &Form| [&[KEYS, LIFETIME, REVISION], form.options].concat();
        match form.as_ref().map(known) {
            _ if [GENERATE, STATUS].contains(&name) => {}
            None => annotation.forbidden(format_args!("it does nothing without {GENERATE}")),
            Some(known) if known.contains(&name) => {}
            Some(known) => annotation.forbidden(format_args!(
                "{} takes only {}",
                asked.text(),
                known.join(", ")
            )),
        }
    }
    let form = form?;
    let material = (form.read)(annotations);
    let shortest = match material {
        Material::Kubeconfig { .. } => SHORTEST_KUBECONFIG,
        _ => SHORTEST_LIFETIME,
    };
    Some(Recipe {
        material,
        keys: keys(annotations.key(KEYS), &form),
        lifetime: lifetime(annotations.key(LIFETIME), shortest),
        revision: number(annotations.key(REVISION), 0..=u32::MAX).unwrap_or(0),
    })
}

fn random(annotations: Field) -> Material {
    let encodings = [
        ("alphanumeric", Encoding::Alphanumeric),
        ("hex", Encoding::Hex),
        ("base64", Encoding::Base64),
        ("raw", Encoding::Raw),
    ];
    Material::Random {
        length: number(annotations.key(LENGTH), LENGTHS).unwrap_or(32),
        encoding: choice(annotations.key(ENCODING), &encodings).unwrap_or(Encoding::Alphanumeric),
    }
}

fn signing_key(annotations: Field) -> Material {
    let algorithms = [("ecdsa-p256", Algorithm::EcdsaP256), ("ed25519", Algorithm::Ed25519)];
    let algorithm = choice(annotations.key(ALGORITHM), &algorithms);
    Material::SigningKey(algorithm.unwrap_or(Algorithm::EcdsaP256))
}

fn kubeconfig(annotations: Field) -> Material {
    let account = annotations.key(ACCOUNT).required().syntax(names::dns_subdomain).text();
    let server = annotations.key(SERVER).max_bytes(1024).syntax(|url| {
        let rest = url.strip_prefix("https://").unwrap_or_default();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/[]%".contains(&byte);
        let holds = !rest.is_empty() && !rest.starts_with(['/', ':']) && rest.bytes().all(is_plain);
        names::ensure(holds, "must be an address such as https://cluster.example:6443")
    });
    let server = server.present().map_or("https://kubernetes.default.svc", |url| url.text());
    Material::Kubeconfig { account: account.to_owned(), server: server.to_owned() }
}

fn keys(field: Field, form: &Form) -> Vec<String> {
    let list = field.present().map_or(form.default_keys, |field| field.text());
    let keys: Vec<_> = list.split(',').map(str::trim).take(MOST_KEYS + 1).collect();
    keys.iter().for_each(|key| field.syntax_of(key, names::data_key));
    field.ensure(BTreeSet::from_iter(&keys).len() == keys.len(), "must not name a key twice");
    match form.keys {
        None => field.ensure(keys.len() <= MOST_KEYS, format_args!("at most {MOST_KEYS} keys")),
        Some(count) => field.ensure(
            keys.len() == count,
            format_args!("must name as many keys as the default, {:?}", form.default_keys),
        ),
    };
    keys.into_iter().map(str::to_owned).collect()
}

fn lifetime(field: Field, shortest: SignedDuration) -> Option<SignedDuration> {
    let span = field.present()?.text().parse::<Span>().ok();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let duration = duration.filter(|duration| (shortest..=LONGEST_LIFETIME).contains(duration));
    let rule =
        format_args!("must be a duration such as 90m, 12h or 30d, from {shortest:#} to 3650d");
    field.ensure(duration.is_some(), rule);
    duration
}

fn number<T>(field: Field, range: RangeInclusive<T>) -> Option<T>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    let number = field.present()?.text().parse().ok().filter(|number| range.contains(number));
    let (least, most) = (range.start(), range.end());
    field.ensure(number.is_some(), format_args!("must be a whole number from {least} to {most}"));
    number
}

fn choice<T: Copy, const N: usize>(field: Field, choices: &[(&str, T); N]) -> Option<T> {
    field.one_of(&choices.map(|(name, _)| name));
    choices.iter().find(|(name, _)| *name == field.text()).map(|(_, value)| *value)
}
