use jiff::SignedDuration;
use objects::generated::{Algorithm, Encoding};
use rcgen::PublicKeyData;
use serde_json::json;

use super::*;
use crate::control::Update;

const START: Timestamp = Timestamp::UNIX_EPOCH;

/// A Secret in `kube-system` whose annotations are `NAME=VALUE` words, and which has `keys`.
fn secret(annotations: &str, keys: &[&str], status: Option<&Status>) -> Value {
    let pairs = annotations.split(' ').filter_map(|word| word.split_once('='));
    let mut annotations: Value =
        pairs.map(|(name, value)| (format!("secrets.bulkhead.dev/{name}"), value)).collect();
    if let Some(status) = status {
        annotations[generated::STATUS] = json!(status).to_string().into();
    }
    let metadata = json!({"namespace": "kube-system", "name": "s", "annotations": annotations});
    json!({"metadata": metadata, "data": Value::from_iter(keys.iter().map(|key| (*key, "eA==")))})
}

fn plan(secret: Value, account_uid: &str, minutes: i64) -> Plan<Fill> {
    let accounts = ["web", "scheduler"].map(|it| (Key::new("kube-system", it), account_uid.into()));
    let (mut generator, touched) = (Generator::default(), &mut BTreeSet::new());
    generator.observe(News::Account(Update::All(accounts.into())), touched);
    generator.observe(News::Secret(Update::listing(&[secret], Secret::of)), touched);
    generator.plan(&Key::new("kube-system", "s"), START + SignedDuration::from_mins(minutes))
}

fn outcome(plan: &Plan<Fill>) -> String {
    let fills = plan.actions().map(|fill| format!("fill[{}]", fill.keys.join(",")));
    let events = plan.events.iter().map(|event| event.reason.clone());
    let wake = plan.wake.map(|wake| format!("wake at {}", wake.as_second() / 60));
    Vec::from_iter(fills.chain(events).chain(wake)).join(" ")
}

#[test]
fn values_are_made_when_missing_due_or_asked_for_and_at_no_other_time() {
    let made = Some(&Status { generated_at: START, revision: 2, terms: String::new() });
    let pair = ["ssh-privatekey", "ssh-publickey"];
    for (annotations, keys, status, minutes, expected) in [
        ("generate=random", &[][..], None, 0, "fill[value]"),
        ("generate=random", &["value"], None, 0, "fill[]"),
        ("generate=random revision=5 lifetime=1h", &["value"], None, 99, "fill[]"),
        ("generate=random", &["value"], made, 999_999, ""),
        ("generate=random length=64 encoding=hex", &["value"], made, 0, ""),
        ("generate=random keys=a,b", &["a", "own"], made, 0, "fill[b]"),
        ("generate=random keys=a,b lifetime=1h", &["a", "b"], made, 59, "wake at 60"),
        ("generate=random keys=a,b lifetime=1h", &["a", "b"], made, 60, "fill[a,b]"),
        ("generate=random revision=1", &["value"], made, 0, ""),
        ("generate=random revision=2", &["value"], made, 0, ""),
        ("generate=random revision=3", &["value"], made, 0, "fill[value]"),
        ("generate=ssh-key", &[], None, 0, "fill[ssh-privatekey,ssh-publickey]"),
        ("generate=ssh-key", &pair, made, 0, ""),
        ("generate=ssh-key", &pair[..1], None, 0, "NotGenerated"),
        ("generate=kubeconfig service-account=web", &["kubeconfig"], None, 0, "fill[kubeconfig]"),
        ("generate=kubeconfig service-account=gone", &[], None, 0, "NotGenerated"),
        ("generate=kubeconfig service-account=scheduler", &[], None, 0, "NotGenerated"),
    ] {
        let plan = plan(secret(annotations, keys, status), "1", minutes);
        assert_eq!(outcome(&plan), expected, "{annotations} with {keys:?} at {minutes}");
    }
}

#[test]
fn an_immutable_secret_says_that_it_gets_no_new_values() {
    let made = Status { generated_at: START, revision: 0, terms: String::new() };
    for (annotations, expected) in
        [("generate=random", ""), ("generate=random revision=1", "NotGenerated")]
    {
        let mut secret = secret(annotations, &["value"], Some(&made));
        secret["immutable"] = true.into();
        assert_eq!(outcome(&plan(secret, "1", 0)), expected);
    }
}

#[test]
fn a_kubeconfig_is_renewed_halfway_and_when_its_terms_change() {
    const ASKED: &str = "generate=kubeconfig service-account=web lifetime=1h";
    let first = plan(secret(ASKED, &[], None), "1", 0);
    let status = &first.actions().next().unwrap().status;
    for (more, account_uid, minutes, expected) in [
        ("", "1", 29, "wake at 30"),
        ("", "1", 30, "fill[kubeconfig]"),
        ("", "2", 0, "fill[kubeconfig] wake at 30"),
        ("server=https://other.test", "1", 0, "fill[kubeconfig] wake at 30"),
        ("lifetime=10h", "1", 0, "fill[kubeconfig] wake at 300"),
    ] {
        let secret = secret(&format!("{ASKED} {more}"), &["kubeconfig"], Some(status));
        assert_eq!(outcome(&plan(secret, account_uid, minutes)), expected, "{more} {minutes}");
    }
}

#[test]
fn random_values_have_their_length_and_use_their_whole_alphabet() {
    for (encoding, length, distinct) in [
        (Encoding::Alphanumeric, 4095, 62),
        (Encoding::Hex, 8190, 16),
        (Encoding::Base64, 5460, 64),
    ] {
        let value = material::random(4095, encoding);
        assert_eq!((value.len(), BTreeSet::from_iter(&value).len()), (length, distinct));
    }
    let [one, other] = [(); 2].map(|()| material::random(32, Encoding::Raw));
    assert!(one.len() == 32 && one != other);
}

#[test]
fn the_halves_of_each_pair_belong_together() {
    for algorithm in [Algorithm::EcdsaP256, Algorithm::Ed25519] {
        let [private, public] = material::signing_key(algorithm).map(|it| pem::parse(it).unwrap());
        let pair = rcgen::KeyPair::try_from(private.contents()).unwrap();
        assert_eq!(pair.subject_public_key_info(), public.contents());
    }
    let [private, public] = material::ssh_key("shop/deploy");
    let private = ssh_key::PrivateKey::from_openssh(private).unwrap();
    assert_eq!(format!("{}\n", private.public_key().to_openssh().unwrap()).as_bytes(), public);
    let pair = private.key_data().ed25519().unwrap();
    let (seed, public) = (pair.private.as_ref(), pair.public.as_ref());
    ring::signature::Ed25519KeyPair::from_seed_and_public_key(seed, public).unwrap();
}
