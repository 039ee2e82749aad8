use std::time::Duration;

use objects::edit::Edit;

use super::*;

const CLIENT_USAGES: [&str; 2] = ["digital signature", "client auth"];
const SERVER_USAGES: [&str; 3] = ["digital signature", "key encipherment", "server auth"];

fn node() -> Applicant {
    let groups = vec!["system:nodes".into()];
    Applicant { name: "system:node:a".into(), groups, ..Applicant::default() }
}

/// Finds the node `a` in every request.
#[derive(Debug)]
struct Reader;

impl Signer for Reader {
    fn read(&self, _: &[u8]) -> Result<Applicant, String> {
        Ok(node())
    }

    fn sign(&self, _: &[u8], _: Terms, _: &str) -> Result<String, String> {
        Err("a plan signs nothing".into())
    }
}

#[test]
fn each_signer_signs_only_its_own_kind_of_request() {
    let user = Applicant { name: "ann".into(), has_other_names: true, ..Applicant::default() };
    let host = Applicant { has_hosts: true, ..node() };
    let mailbox = Applicant { has_other_names: true, ..host.clone() };
    let climber = Applicant { groups: vec!["system:nodes".into(), "ops".into()], ..node() };
    let nameless = Applicant { name: "system:node:".into(), ..node() };
    let cases: [(_, &[&str], _, _); 14] = [
        (CLIENT, &["client auth"], &user, Some(Purpose::Client)),
        (CLIENT, &["digital signature"], &user, None),
        (CLIENT, &["client auth", "server auth"], &user, None),
        (CLIENT, &["client auth", "cert sign"], &user, None),
        (NODE_CLIENT, &CLIENT_USAGES, &node(), Some(Purpose::Client)),
        (NODE_CLIENT, &["client auth"], &node(), None),
        (NODE_CLIENT, &CLIENT_USAGES, &host, None),
        (NODE_CLIENT, &CLIENT_USAGES, &climber, None),
        (NODE_CLIENT, &CLIENT_USAGES, &nameless, None),
        (NODE_SERVING, &SERVER_USAGES, &host, Some(Purpose::Server)),
        (NODE_SERVING, &CLIENT_USAGES, &host, None),
        (NODE_SERVING, &SERVER_USAGES, &node(), None),
        (NODE_SERVING, &SERVER_USAGES, &mailbox, None),
        (NODE_SERVING, &SERVER_USAGES, &user, None),
    ];
    for (signer, usages, who, purpose) in cases {
        let terms = rules::terms(&json!({"signerName": signer, "usages": usages}), who);
        assert_eq!(terms.ok().map(|terms| terms.purpose), purpose, "{signer} {usages:?} {who:?}");
    }
}

#[test]
fn a_certificate_lasts_as_long_as_asked_but_a_year_at_most() {
    const YEAR: u64 = 365 * 24 * 3600;
    for (asked, given) in [(None, YEAR), (Some(600), 600), (Some(2 * YEAR), YEAR)] {
        let spec =
            json!({"signerName": CLIENT, "usages": CLIENT_USAGES, "expirationSeconds": asked});
        assert_eq!(rules::terms(&spec, &node()).unwrap().lifetime, Duration::from_secs(given));
    }
}

#[test]
fn the_user_signer_signs_only_plain_names_for_a_week_at_most() {
    const WEEK: u64 = 7 * 24 * 3600;
    let user = |name: &str, groups: &[&str]| Applicant {
        name: name.into(),
        groups: groups.iter().map(|&group| group.into()).collect(),
        ..Applicant::default()
    };
    for (who, asked, given) in [
        (user("ann", &[]), Some(600), Some(600)),
        (user("Zoë O'Neil", &["dev", "oidc:ops"]), None, Some(WEEK)),
        (user("ann", &["dev"; 32]), Some(WEEK + 1), Some(WEEK)),
        (user("ann", &["dev"; 33]), None, None),
        (user("ann", &["dev", "system:masters"]), None, None),
        (user("system:kube-scheduler", &[]), None, None),
        (node(), None, None),
        (user("", &["dev"]), None, None),
        (user("ann", &[""]), None, None),
        (user(" ann", &[]), None, None),
        (user("a\nb", &[]), None, None),
        (user(&"a".repeat(254), &[]), None, None),
        (Applicant { has_hosts: true, ..user("ann", &[]) }, None, None),
    ] {
        let spec =
            json!({"signerName": USER_SIGNER, "usages": CLIENT_USAGES, "expirationSeconds": asked});
        let lifetime = rules::terms(&spec, &who).ok().map(|terms| terms.lifetime.as_secs());
        assert_eq!(lifetime, given, "{who:?}");
    }
}

#[test]
fn a_request_gets_the_step_that_its_state_and_age_call_for() {
    const START: &str = "1970-01-01T00:00:00Z";
    for (condition, (field, value), hours, expected) in [
        ("", ("/spec/uid", "1"), 23, "approve"),
        ("", ("/spec/uid", "1"), 24, "delete"),
        ("", ("/spec/username", "system:node:b"), 0, ""),
        ("", ("/spec/groups", ""), 0, ""),
        ("", ("/spec/signerName", CLIENT), 0, ""),
        ("", ("/spec/usages", ""), 0, ""),
        ("Approved", ("/spec/username", "ann"), 2, "sign"),
        ("Approved", ("/metadata/deletionTimestamp", START), 2, ""),
        ("Approved", ("/spec/signerName", NODE_SERVING), 0, "refuse"),
        ("Approved", ("/spec/signerName", "a.test/theirs"), 0, ""),
        ("Approved", ("/status/certificate", "x"), 0, ""),
        ("Approved", ("/status/certificate", "x"), 1, "delete"),
        ("Denied", ("/spec/uid", "1"), 0, ""),
        ("Failed", ("/spec/uid", "1"), 1, "delete"),
    ] {
        let mut request = json!({
            "metadata": {"creationTimestamp": START},
            "spec": {"signerName": NODE_CLIENT, "usages": CLIENT_USAGES, "username": "system:node:a", "groups": ["system:nodes"]},
            "status": {"conditions": [{"type": condition, "status": "True", "lastUpdateTime": START}]},
        });
        request.set(field, value);
        let mut registrar = Registrar { signer: Arc::new(Reader), requests: Cache::default() };
        let listing = Update::listing(&[request], |it| Some(Request::of(it, &Reader)));
        registrar.observe(listing, &mut BTreeSet::new());
        let plan = registrar.plan(&Key::default(), Timestamp::from_second(hours * 3600).unwrap());
        let steps = String::from_iter(plan.actions().map(Step::to_string));
        assert_eq!(steps.split(' ').next(), Some(expected), "{condition} {field} {hours}");
        assert_eq!(plan.wake.is_some(), expected != "delete");
    }
}

#[test]
fn a_users_issued_request_outlasts_its_certificate_whatever_its_conditions_say() {
    const HOUR: i64 = 3600;
    let created = Timestamp::from_second(1000 * HOUR).unwrap();
    for (signer, condition, certificate, asked, hours) in [
        (USER_SIGNER, "Approved", Some("x"), Some(8 * HOUR), 25 + 8),
        (USER_SIGNER, "Failed", Some("x"), Some(8 * HOUR), 25 + 8),
        (USER_SIGNER, "Approved", Some("x"), None, 25 + 168),
        (USER_SIGNER, "Approved", Some("x"), Some(i64::MAX), 25 + 168),
        (USER_SIGNER, "Approved", None, None, 24),
        (USER_SIGNER, "Denied", None, None, -999),
        (CLIENT, "Approved", Some("x"), None, -999),
    ] {
        let backdated = json!({"type": condition, "lastUpdateTime": Timestamp::UNIX_EPOCH});
        let request = json!({
            "metadata": {"creationTimestamp": created},
            "spec": {"signerName": signer, "expirationSeconds": asked},
            "status": {"conditions": [backdated], "certificate": certificate},
        });
        let kept = created.duration_until(Request::of(&request, &Reader).expires.unwrap());
        assert_eq!(kept, SignedDuration::from_hours(hours), "{request}");
    }
}
