//! What admission webhooks are sent, and what their answers do, beside stock Kubernetes.

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};
use testkit::client::{Client, Reply};
use testkit::webhook::{Answer, Webhook};
use testkit::{isolation, need, wait};

use super::{CONFIG_MAPS, MUTATING, Transcript, VALIDATING, configure, hook, rule};
use crate::fixtures::PODS;

const SCALERS: &str = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers";
const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";

#[test]
fn admission_webhooks_are_asked_and_heeded_as_on_stock() {
    need!(isolation::enter());
    Transcript::compare(|admin| {
        let mut script =
            Script { admin, server: Webhook::start(answer), seen: Transcript::default() };
        script.install();
        script.writes();
        script.failures();
        script.selection();
        script.subresources();
        script.seen
    });
}

fn answer(path: &str, review: &Value) -> Answer {
    let (name, object) = (&path[1..], review.at("/request/object"));
    let set = |path: &str, value: Value| {
        Answer::patch(review, &json!([{"op": "add", "path": path, "value": value}]))
    };
    let deny = |status: Value| Answer::to(review, json!({"allowed": false, "status": status}));
    match name {
        _ if object.is_null() && name != "guard" => Answer::to(review, json!({"allowed": true})),
        "first" | "second" | "third" => {
            set("/data/trail", format!("{} {name}", object.text("/data/trail")).into())
        }
        "scaler" => set("/spec/maxReplicas", 7.into()),
        "scale" => set("/spec/replicas", 5.into()),
        "misfit" => Answer::patch(review, &json!([{"op": "remove", "path": "/no/such"}])),
        "meddler" => set("/data/trail", "validated".into()),
        "mute" | "lenient" => Answer::Silence,
        "stranger" => Answer::to(
            &json!({"apiVersion": review["apiVersion"], "kind": review["kind"]}),
            json!({"allowed": true}),
        ),
        "terse" => Answer::to(review, json!({"allowed": false})),
        "guard" | "streams" | "eviction" => deny(json!({
            "code": 422, "reason": "Invalid", "message": "not\ntoday",
            "details": {"name": "it", "causes": [{"field": "data", "message": "why"}]},
        })),
        _ => {
            Answer::to(review, json!({"allowed": true, "warnings": [format!("hook says {name}")]}))
        }
    }
}

struct Script<'a> {
    admin: &'a Client,
    server: Webhook,
    seen: Transcript,
}

fn map(name: &str, case: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"case": case}}, "data": {"trail": "user"}})
}

impl Script<'_> {
    fn install(&self) {
        let case = |name: &str, case: &str, mut more: Value| {
            more.set("/objectSelector/matchLabels/case", case);
            hook(&self.server, name, "configmaps", &more)
        };
        let on = |name: &str, rule: Value, mut more: Value| {
            more["rules"] = json!([rule]);
            hook(&self.server, name, "", &more)
        };
        let when = |expressions: &[&str]| {
            let named = |(index, it)| json!({"name": format!("c{index}"), "expression": it});
            json!({"matchConditions": Value::from_iter(expressions.iter().enumerate().map(named))})
        };
        let scalers = || rule("autoscaling", "v2", "horizontalpodautoscalers");
        let mutating = [
            case("first", "order", json!({"reinvocationPolicy": "IfNeeded"})),
            case("second", "order", json!({"admissionReviewVersions": ["v9", "v1beta1", "v1"]})),
            case("misfit", "misfit", json!({"failurePolicy": "Ignore"})),
            on("scaler", scalers(), json!({})),
            on("exact", scalers(), json!({"matchPolicy": "Exact"})),
            on("scale", rule("apps", "v1", "*/scale"), json!({})),
        ];
        let may_not = "!authorizer.serviceAccount('default', 'default').group('').resource('secrets').check('list').allowed()";
        let may = "authorizer.requestResource.check('delete').allowed() && authorizer.path('/metrics').check('get').allowed()";
        let mut lax = when(&["object.data.absent == 'x'"]);
        lax["failurePolicy"] = "Ignore".into();
        let validating = [
            case("observer", "order", json!({})),
            case("guard", "guard", json!({})),
            case("terse", "terse", json!({})),
            case("meddler", "meddler", json!({})),
            case("stranger", "stranger", json!({})),
            case("mute", "mute", json!({"timeoutSeconds": 1})),
            case("lenient", "lenient", json!({"timeoutSeconds": 1, "failurePolicy": "Ignore"})),
            case("picky", "picky", when(&["object.data.absent == 'x'", "request.name != 'skip'"])),
            case("lax", "lax", lax),
            case("rights", "rights", when(&[may, may_not])),
            on(
                "zoned",
                rule("", "v1", "*"),
                json!({"namespaceSelector": {"matchLabels": {"zone": "a"}}}),
            ),
            on("streams", rule("", "v1", "pods/exec"), json!({})),
            on("eviction", rule("", "v1", "pods/eviction"), json!({})),
            on("binding", rule("", "v1", "pods/binding"), json!({})),
            on("token", rule("", "v1", "serviceaccounts/token"), json!({})),
        ];
        let admin = self.admin;
        let account = json!({"metadata": {"name": "default"}});
        wait::until("the namespace", || admin.answers("/api/v1/namespaces/default"));
        admin.post("/api/v1/namespaces/default/serviceaccounts", &account).ok();
        admin.post(CONFIG_MAPS, &map("guarded", "guard")).ok();
        configure(
            admin,
            MUTATING,
            "b",
            &[case("third", "order", json!({"reinvocationPolicy": "IfNeeded"}))],
        );
        configure(admin, MUTATING, "a", &mutating);
        configure(admin, VALIDATING, "a", &validating);
        wait::until("the webhooks to be called", || {
            admin.post(&format!("{CONFIG_MAPS}?dryRun=All"), &map("probe", "order")).ok();
            self.server.take_asked().len() == 6
        });
    }

    /// Records a step, in which just these webhooks must have been called, in this order.
    #[track_caller]
    fn step(&mut self, step: &str, status: u16, called: &str, reply: Reply) -> Value {
        let (paths, reviews): (Vec<_>, Vec<_>) = self.server.take_asked().into_iter().unzip();
        let body = self.seen.note(step, status, &reply, reviews.into());
        assert_eq!(paths.join(" ").replace('/', ""), called, "{step}");
        body
    }

    fn writes(&mut self) {
        let (admin, path) = (self.admin, format!("{CONFIG_MAPS}/one"));
        let all = "first second third first third observer";
        let dry_run = format!("{CONFIG_MAPS}?dryRun=All&fieldManager=me");
        self.step("dry run", 201, all, admin.post(&dry_run, &map("one", "order")));
        let created = self.step("create", 201, all, admin.post(CONFIG_MAPS, &map("one", "order")));
        assert_eq!(created["data"]["trail"], "user first second third first third");
        self.step("patch", 200, all, admin.merge(&path, &json!({"data": {"more": "1"}})));
        self.step("delete", 200, "first second third observer", admin.delete(&path));

        let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: one, labels: {case: order}}, data: {trail: applied}}";
        let apply = admin.request("PATCH", &format!("{path}?fieldManager=me"));
        self.step("apply", 201, all, apply.body("application/apply-patch+yaml", config).send());

        let mut unnamed = map("", "order");
        unnamed.set("/metadata/generateName", "made-");
        assert!(admin.post(CONFIG_MAPS, &unnamed).ok().name().starts_with("made-"));
        let asked = self.server.take_asked();
        let is_named = |(_, review): &(String, Value)| review.has("/request/object/metadata/name");
        assert_eq!([is_named(&asked[0]), is_named(&asked[5])], [false, true]);
    }

    fn failures(&mut self) {
        let admin = self.admin;
        for (case, status) in [
            ("guard", 422),
            ("terse", 400),
            ("misfit", 500),
            ("meddler", 500),
            ("stranger", 500),
            ("mute", 500),
            ("lenient", 201),
        ] {
            self.step(case, status, case, admin.post(CONFIG_MAPS, &map(case, case)));
            assert_eq!(admin.answers(&format!("{CONFIG_MAPS}/{case}")), status == 201);
        }
        let (guarded, unlabel) =
            (format!("{CONFIG_MAPS}/guarded"), json!({"metadata": {"labels": null}}));
        self.step("unlabel", 422, "guard", admin.merge(&guarded, &unlabel));
        self.step("guarded deletion", 422, "guard", admin.delete(&guarded));
        assert_eq!(admin.delete(&format!("{CONFIG_MAPS}?labelSelector=case%3Dguard")).status, 422);
        assert!(admin.answers(&guarded) && self.server.take_asked().len() == 1);

        let broken = json!({"matchConditions": [{"name": "a", "expression": "1 +"}]});
        let broken = hook(&self.server, "broken", "pods", &broken);
        let broken = json!({"metadata": {"name": "broken"}, "webhooks": [broken]});
        let refusal = self.step("no CEL", 422, "", admin.post(VALIDATING, &broken));
        assert_eq!(
            refusal.text("/details/causes/0/field"),
            "webhooks[0].matchConditions[0].expression"
        );
    }

    fn selection(&mut self) {
        let admin = self.admin;
        self.step("unselected", 201, "", admin.post(CONFIG_MAPS, &map("plain", "none")));
        self.step("false condition", 201, "", admin.post(CONFIG_MAPS, &map("skip", "picky")));
        self.step("failed condition", 403, "", admin.post(CONFIG_MAPS, &map("picky", "picky")));
        self.step("ignored condition", 201, "", admin.post(CONFIG_MAPS, &map("lax", "lax")));
        self.step("authorizer", 201, "rights", admin.post(CONFIG_MAPS, &map("rights", "rights")));

        let zoned = json!({"metadata": {"name": "zoned", "labels": {"zone": "a"}}});
        self.step("namespace", 201, "zoned", admin.post("/api/v1/namespaces", &zoned));
        let inside = admin.post("/api/v1/namespaces/zoned/configmaps", &map("in", "none"));
        self.step("in the namespace", 201, "zoned", inside);

        let target = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 2, "targetCPUUtilizationPercentage": 50});
        let scaler = admin.post(SCALERS, &json!({"metadata": {"name": "web"}, "spec": spec})).ok();
        assert_eq!(
            (&scaler["spec"]["maxReplicas"], &scaler["apiVersion"]),
            (&json!(7), &json!("autoscaling/v1"))
        );
        let [(path, review)] = &self.server.take_asked()[..] else { panic!("not one call") };
        let versions = ["/kind/version", "/requestKind/version", "/object/spec/metrics/0/type"];
        assert_eq!(
            (&**path, versions.map(|it| review["request"].text(it))),
            ("/scaler", ["v2", "v1", "Resource"])
        );
    }

    fn subresources(&mut self) {
        let admin = self.admin;
        let spec = json!({"containers": [{"name": "main", "image": "example.test/app"}]});
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
        let set = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        admin.post(SETS, &json!({"metadata": {"name": "web"}, "spec": set})).ok();
        let scale = admin.merge(&format!("{SETS}/web/scale"), &json!({"spec": {"replicas": 2}}));
        assert_eq!(scale.ok()["spec"]["replicas"], 5);
        assert_eq!(self.server.take_asked()[0].1.text("/request/oldObject/kind"), "Scale");

        admin.post(PODS, &json!({"metadata": {"name": "web"}, "spec": spec})).ok();
        let exec = format!("{PODS}/web/exec?command=ls&command=-l&stdout=true&container=main");
        self.step("exec", 422, "streams", admin.request("POST", &exec).send());
        let binding = json!({"metadata": {"name": "web"}, "target": {"name": "a"}});
        self.step("binding", 201, "binding", admin.post(&format!("{PODS}/web/binding"), &binding));
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
        self.step(
            "eviction",
            422,
            "eviction",
            admin.post(&format!("{PODS}/web/eviction"), &eviction),
        );
        let token = "/api/v1/namespaces/default/serviceaccounts/default/token";
        let token = admin.post(token, &json!({"spec": {}})).ok();
        let asked = self.server.take_asked();
        assert!(asked.len() == 1 && !asked[0].1.to_string().contains(token.text("/status/token")));
    }
}
