//! The kubectl commands that grant one request, and no more.

use policy::rbac::Subject;

use super::question::{About, Question};
use crate::terminal::shell_word;

/// `None` where they would be bad advice, or where kubectl would read them otherwise.
pub(super) fn commands(user: &str, Question { verb, about }: &Question) -> Option<[String; 2]> {
    let (namespace, what, rule) = match about {
        About::Path(path) => ("", path.clone(), flag("non-resource-url", path)?),
        About::Objects(objects) => {
            let (kind, name) = (&objects.kind, &objects.name);
            let resource =
                joined(&[&joined(&[&kind.plural, &kind.group], "."), &objects.subresource], "/");
            let named = if name.is_empty() { String::new() } else { flag("resource-name", name)? };
            let what = joined(&[&kind.plural, &objects.subresource, name], "-");
            (&*objects.namespace, what, flag("resource", &resource)? + &named)
        }
    };
    let (who, subject) = match Subject::user(user) {
        Subject::ServiceAccount { namespace, name } => {
            (name.clone(), flag("serviceaccount", &format!("{namespace}:{name}"))?)
        }
        _ => (user.to_owned(), flag("user", user)?),
    };
    let (scope, place) = match namespace {
        "" => ("cluster", String::new()),
        _ => ("", format!(" -n {}", shell_word(namespace))),
    };
    let name = slug(&format!("{who}-{verb}-{what}"));
    Some([
        format!("kubectl create {scope}role {name}{place}{}{rule}", flag("verb", verb)?),
        format!("kubectl create {scope}rolebinding {name}{place} --{scope}role={name}{subject}"),
    ])
}

/// kubectl splits values at commas, a star grants too much, and a terminal alters some characters.
fn flag(name: &str, value: &str) -> Option<String> {
    let is_safe = |it: char| it == '\'' || it.escape_debug().len() == 1 && !",*".contains(it);
    value.chars().all(is_safe).then(|| format!(" --{name}={}", shell_word(value)))
}

fn joined(parts: &[&str], between: &str) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(between)
}

fn slug(text: &str) -> String {
    let words: Vec<_> = text.split(|it: char| !it.is_ascii_alphanumeric()).collect();
    joined(&words, "-").to_lowercase()
}
