//! The proof that each controller's role is enough for it, and no more than that.

use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::Client;
use testkit::wait;

use super::{Simulation, Stage};

const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
const ROLE_PREFIX: &str = "system:controller:";

/// A verb that is checked on the way through another request, so that no count shows its use.
pub(crate) struct Unseen {
    pub(crate) controller: &'static str,
    pub(crate) verb: &'static str,
    /// Gives the controller work for which it needs the verb, and does not wait for the result.
    pub(crate) provoke: fn(&Stage<'_>),
}

/// One series of `bulkhead_controller_requests_total`.
#[derive(Debug)]
pub(crate) struct Requests {
    pub(crate) controller: String,
    pub(crate) verb: String,
    pub(crate) group: String,
    pub(crate) resource: String,
    pub(crate) outcome: String,
    pub(crate) count: u64,
}

/// One verb on one resource in one role. Any part but the controller may be `*`.
#[derive(Clone, Copy, Debug)]
struct Right<'a> {
    controller: &'a str,
    verb: &'a str,
    group: &'a str,
    resource: &'a str,
}

pub(crate) fn requests(admin: &Client) -> Vec<Requests> {
    let page = admin.get("/metrics").text();
    let samples = page.lines().filter(|line| line.starts_with("bulkhead_controller_requests"));
    let series = samples.map(|sample| {
        let label = |name: &str| {
            let (_, rest) = sample.split_once(&format!("{name}=\"")).expect(name);
            rest.split('"').next().unwrap().to_owned()
        };
        let [controller, verb, group, resource, outcome] =
            ["controller", "verb", "group", "resource", "outcome"].map(label);
        let count = sample.rsplit(' ').next().unwrap().parse().unwrap();
        Requests { controller, verb, group, resource, outcome, count }
    });
    series.collect()
}

/// The requests that no role allowed. An unmet condition is not one: a stale cache can cause that.
pub(super) fn denials(admin: &Client) -> Vec<Requests> {
    requests(admin).into_iter().filter(|series| series.outcome == "denied").collect()
}

/// Checks that every right has been used, and that whoever has made a request has a role.
pub(super) fn prove(simulation: &Simulation, unseen: &[Unseen]) {
    let admin = &simulation.admin;
    let roles = admin.get(ROLES).ok();
    let rights: Vec<_> = roles.items("/items").iter().flat_map(rights).collect();
    let unused = |made: &[Requests]| {
        let is_unseen = |right: &Right<'_>| {
            unseen.iter().any(|it| (it.controller, it.verb) == (right.controller, right.verb))
        };
        let is_shown = |right: Right<'_>| made.iter().any(|series| right.is_used_by(series));
        let is_used = |right: &Right<'_>| match (right.verb, right.resource) {
            // Controllers share the code that counts a repeated Event, so it is shown at work once.
            ("patch", "events") => {
                let mut anyone =
                    made.iter().map(|it| Right { controller: &it.controller, ..*right });
                is_shown(Right { verb: "create", ..*right }) && anyone.any(is_shown)
            }
            _ => is_shown(*right),
        };
        Vec::from_iter(rights.iter().filter(|right| !is_used(right) && !is_unseen(right)))
    };
    // Events and the like may trail the state that a scenario waited for.
    wait::at_most(wait::PATIENCE / 8, || unused(&requests(admin)).is_empty().then_some(()));
    let made = requests(admin);
    assert!(unused(&made).is_empty(), "no scenario needs these rights: {:#?}", unused(&made));

    assert!(!made.is_empty(), "no controller's requests were counted");
    for series in &made {
        let has_role = rights.iter().any(|right| right.controller == series.controller);
        assert!(has_role, "{} made requests but has no role", series.controller);
    }
    for (number, unseen) in unseen.iter().enumerate() {
        prove_by_withholding(&simulation.stage(&format!("withheld-{number}")), unseen);
    }
}

fn rights(role: &Value) -> Vec<Right<'_>> {
    let Some(controller) = role.name().strip_prefix(ROLE_PREFIX) else { return Vec::new() };
    let mut rights = Vec::new();
    for rule in role.items("/rules") {
        assert!(!rule.has("/nonResourceURLs"), "{controller}: the use of paths is not counted");
        for (verb, group) in rule
            .texts("/verbs")
            .flat_map(|verb| rule.texts("/apiGroups").map(move |group| (verb, group)))
        {
            let resources = rule.texts("/resources");
            rights.extend(resources.map(|resource| Right { controller, verb, group, resource }));
        }
    }
    rights
}

impl Right<'_> {
    /// A request counts if it worked, or found its object changed or gone. None uses every verb.
    fn is_used_by(&self, series: &Requests) -> bool {
        let covers = |own: &str, asked: &str| match own.strip_prefix('*') {
            Some(subresource) => asked.ends_with(subresource),
            None => own == asked,
        };
        (self.controller, self.verb) == (&series.controller, &series.verb)
            && matches!(&*series.outcome, "ok" | "stale")
            && covers(self.group, &series.group)
            && covers(self.resource, &series.resource)
    }
}

/// Takes the verb away, sees the controller denied, and gives it back.
fn prove_by_withholding(stage: &Stage<'_>, &Unseen { controller, verb, provoke }: &Unseen) {
    let path = format!("clusterroles/{ROLE_PREFIX}{controller}");
    let rules = stage.get(&path)["rules"].take();
    let lessened = rules.items("").iter().filter_map(|rule| {
        let mut rule = rule.clone();
        rule["verbs"] = rule.texts("/verbs").filter(|own| *own != verb).collect();
        rule.has("/verbs/0").then_some(rule)
    });
    let lessened = Value::from_iter(lessened);
    assert_ne!(lessened, rules, "{controller} has no right to {verb}");
    let denied = || {
        let own = denials(stage.admin).into_iter().filter(|it| it.controller == controller);
        own.map(|series| series.count).sum::<u64>()
    };
    let before = denied();
    stage.patch(&path, &json!({"rules": lessened}));
    provoke(stage);
    wait::until(&format!("{controller} to be denied without {verb}"), || denied() > before);
    stage.patch(&path, &json!({"rules": rules}));
}

#[test]
fn right_is_used_only_by_its_own_controllers_successful_request() {
    let [controller, verb, group, resource, outcome] =
        ["scheduler", "patch", "", "pods/status", "ok"].map(String::from);
    let made = Requests { controller, verb, group, resource, outcome, count: 1 };
    let right =
        Right { controller: "scheduler", verb: "patch", group: "", resource: "pods/status" };
    for (right, is_used) in [
        (right, true),
        (Right { group: "*", resource: "*", ..right }, true),
        (Right { resource: "*/status", ..right }, true),
        (Right { resource: "*/scale", ..right }, false),
        (Right { resource: "pods", ..right }, false),
        (Right { group: "apps", ..right }, false),
        (Right { verb: "*", ..right }, false),
        (Right { controller: "job-controller", ..right }, false),
    ] {
        assert_eq!(right.is_used_by(&made), is_used, "{right:?}");
    }
    assert!(!right.is_used_by(&Requests { outcome: "condition_unmet".into(), ..made }));
}
