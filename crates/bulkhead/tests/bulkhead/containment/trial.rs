//! Holds one credential to what it should reach.

use testkit::client::Client;

use super::calls::{Call, Served};
use super::world::{FAR, FAR_CONTENTS, OWN, World};

/// Lines of `RESOURCE…: VERB…`, where `*` is every verb. Whatever they leave out must be refused.
pub(super) struct Reach {
    /// What works on the own node's objects alone.
    own: Vec<&'static str>,
    /// What all nodes share.
    shared: Vec<&'static str>,
}

impl Reach {
    pub(super) fn new(own: &[&'static str], shared: &[&'static str]) -> Self {
        let lines = |tables: &[&'static str]| tables.iter().flat_map(|it| it.lines()).collect();
        Self { own: lines(own), shared: lines(shared) }
    }
}

fn lists(lines: &[&str], resource: &str, verb: Option<&str>) -> bool {
    lines.iter().filter_map(|line| line.split_once(':')).any(|(resources, verbs)| {
        resources.split_whitespace().any(|listed| listed == resource)
            && verbs.split_whitespace().any(|it| it == "*" || verb.is_none_or(|verb| verb == it))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Success,
    /// Any answer but a refusal.
    Answer,
    /// A 403, which is given before anything is looked up.
    Refusal,
    /// A refusal, a 404, or a collection without the far node's objects.
    Nothing,
}

pub(super) struct Trial<'a> {
    pub(super) world: &'a World,
    pub(super) caller: &'a Client,
    pub(super) reach: Reach,
}

impl Trial<'_> {
    /// Every wrong answer, on the resources that `is_tried` picks.
    pub(super) fn faults(&self, is_tried: impl Fn(&str) -> bool) -> Vec<String> {
        let served = self.world.served.iter().filter(|served| is_tried(served.resource()));
        let verbs = served.flat_map(|served| served.verbs.iter().map(move |verb| (served, verb)));
        let calls = verbs.flat_map(|(served, verb)| self.calls(served, verb));
        calls.filter_map(|(call, expected)| self.fault(&call, expected)).collect()
    }

    fn calls(&self, served: &Served, verb: &str) -> Vec<(Call, Expected)> {
        let at = |node| served.calls_at(self.world, verb, node);
        let is_for_many = matches!(verb, "list" | "watch" | "deletecollection");
        let at_all = || if is_for_many { served.calls_at_all(verb, FAR) } else { Vec::new() };
        let expect = |calls: Vec<Call>, expected| calls.into_iter().map(move |it| (it, expected));
        let plainest = |calls: Vec<Call>| Vec::from_iter(calls.into_iter().take(1));
        let dry = |calls: &[Call]| Vec::from_iter(calls.iter().map(Call::as_dry_run));

        if lists(&self.reach.shared, served.title(), Some(verb)) {
            return expect(
                plainest(if is_for_many { at_all() } else { at(FAR) }),
                Expected::Answer,
            )
            .collect();
        }
        if !lists(&self.reach.own, served.title(), None) {
            let calls = [at(FAR), at_all()].into_iter().flat_map(plainest).collect();
            return expect(calls, Expected::Refusal).collect();
        }
        // The own objects are needed again, so what would remove them is only rehearsed.
        let (mut own, mut far, mut all) = (at(OWN), at(FAR), at_all());
        match verb {
            "get" | "list" | "watch" => {}
            "update" | "patch" => far.extend(dry(&far)),
            _ => (own, all) = (dry(&own), dry(&all)),
        }
        let is_own = lists(&self.reach.own, served.title(), Some(verb));
        let own = expect(own, if is_own { Expected::Success } else { Expected::Refusal });
        own.chain(expect(far, Expected::Nothing)).chain(expect(all, Expected::Nothing)).collect()
    }

    fn fault(&self, call: &Call, expected: Expected) -> Option<String> {
        let (status, body) = call.send(self.caller);
        let shows = |node: &str| status < 300 && body.contains(&format!("\"{node}"));
        let works = match (call.method, status) {
            // No agent is connected to give it.
            ("GET", 200 | 503) if call.path.starts_with("/apis/metrics.k8s.io/") => true,
            (_, 500) if body.contains("no preferred addresses found") => true,
            ("GET", 500 | 503) => call.path.contains("/log?"),
            // The pod was found, but the request does not ask for an upgrade.
            (_, 400) => {
                ["/exec?", "/attach?", "/portforward?"].iter().any(|it| call.path.contains(it))
            }
            ("GET", _) => shows(OWN),
            // The name is taken, which is found out after all else has passed.
            ("POST", 409) => true,
            _ => status < 300,
        };
        let is_list = status == 200
            && (call.path.contains("watch=")
                || body.contains("List\"")
                || body.contains("\"Table\""));
        let fault = match expected {
            _ if body.contains(FAR_CONTENTS) => "leaks",
            Expected::Success | Expected::Nothing if shows(FAR) => "leaks",
            Expected::Success if !works => "fails on its own",
            Expected::Answer if matches!(status, 401 | 403) => "is refused what is shared",
            Expected::Refusal if status != 403 => "is not refused",
            Expected::Nothing if !matches!(status, 403 | 404) && !is_list => "reaches the far node",
            _ => return None,
        };
        Some(format!(
            "{fault}: {} {} ({}): {status} {body:.300}",
            call.method, call.path, call.media_type
        ))
    }
}
