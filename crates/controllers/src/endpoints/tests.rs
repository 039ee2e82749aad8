use jiff::Timestamp;
use objects::meta::Meta;
use objects::patch::{Patch as Merge, Type};
use objects::schema::Schema;
use serde_json::json;

use super::*;
use crate::control::{Change, Patch, Plan, Reconciler};

fn service() -> Value {
    let port = json!({"name": "", "protocol": "TCP", "port": 80, "targetPort": "http"});
    let metadata =
        json!({"namespace": "shop", "name": "web", "uid": "1", "labels": {"tier": "front"}});
    json!({"metadata": metadata, "spec": {"selector": {"app": "web"}, "ports": [port]}})
}

fn pod(number: u16) -> Value {
    let ([high, low], name) = (number.to_be_bytes(), format!("web-{number}"));
    let port = json!({"name": "http", "protocol": "TCP", "containerPort": 8080});
    json!({
        "metadata": {"namespace": "shop", "name": name, "uid": name, "labels": {"app": "web"}},
        "spec": {"nodeName": "a", "containers": [{"ports": [port]}]},
        "status": {
            "podIPs": [{"ip": format!("10.0.{high}.{low}")}, {"ip": format!("fd00::{number:x}")}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn with(mut object: Value, pointer: &str, value: impl Into<Value>) -> Value {
    *pointer.split('/').skip(1).fold(&mut object, |at, step| match step.parse::<usize>() {
        Ok(index) => &mut at[index],
        Err(_) => &mut at[step],
    }) = value.into();
    object
}

/// Ready, not Ready, terminating, and then four that are nobody's backend.
fn mixed_pods() -> [Value; 7] {
    [
        pod(1),
        with(pod(2), "/status/conditions", json!([])),
        with(pod(3), "/metadata/deletionTimestamp", "2025-01-01T00:00:00Z"),
        with(pod(4), "/status/phase", "Succeeded"),
        with(pod(5), "/status/podIPs", json!([])),
        with(pod(6), "/metadata/labels/app", "db"),
        with(pod(7), "/metadata/namespace", "bank"),
    ]
}

fn listings(services: &[Value], pods: &[Value]) -> [Listing; 2] {
    [
        Listing::Service(Update::listing(services, |service| Some(Service::read(service)))),
        Listing::Pod(Update::outlined(&Backend::outline(), pods, Backend::read)),
    ]
}

fn plan<R: Reconciler<Key = Key>>(
    mut publisher: R,
    news: impl Iterator<Item = R::News>,
) -> Plan<R::Action> {
    news.for_each(|news| publisher.observe(news, &mut BTreeSet::new()));
    assert!(publisher.is_ready());
    publisher.plan(&Key::new("shop", "web"), Timestamp::UNIX_EPOCH)
}

/// Carries out a plan as the server would, checks that it leaves nothing to do, and counts its writes.
fn settle(stored: &mut Vec<Value>, plan: impl Fn(&[Value]) -> Plan) -> usize {
    let first = plan(stored);
    for write in first.actions() {
        let schema = Schema::builtin(write.resource.group, "v1", write.resource.kind).unwrap();
        let old = stored.extract_if(.., |object| Key::of(object) == write.key).next();
        let mut new = match (&write.change, old) {
            (Change::Create(object), None) => object.clone(),
            (Change::Patch(Patch::Strategic(patch)), Some(mut old)) => {
                let patch = Merge::parse(Type::Strategic, patch.to_string().as_bytes()).unwrap();
                patch.apply(&mut old, &schema).unwrap();
                old
            }
            (Change::Delete { .. }, Some(_)) => continue,
            other => panic!("unexpected {other:?}"),
        };
        if new.name().is_empty() {
            new["metadata"]["name"] = format!("web-{}", fastrand::u64(..)).into();
        }
        assert_eq!(schema.conform(&mut new).unwrap(), [""; 0]);
        stored.push(new);
    }
    assert_eq!(plan(stored).actions().next(), None, "it would write again");
    first.actions().count()
}

fn publish_slices(stored: &mut Vec<Value>, services: &[Value], pods: &[Value]) -> usize {
    use slices::{News, Publisher, Slice};
    settle(stored, |stored| {
        let zones = News::Zone(Update::All([(Key::new("", "a"), "east".to_owned())].into()));
        let news = listings(services, pods).into_iter().map(News::Listing);
        plan(
            Publisher::default(),
            news.chain([zones, News::Slice(Update::listing(stored, Slice::read))]),
        )
    })
}

fn publish_endpoints(stored: &mut Vec<Value>, services: &[Value], pods: &[Value]) -> usize {
    use classic::{News, Published, Publisher};
    settle(stored, |stored| {
        let published = News::Endpoints(Update::listing(stored, |it| Some(Published::read(it))));
        plan(
            Publisher::default(),
            listings(services, pods).into_iter().map(News::Listing).chain([published]),
        )
    })
}

fn sizes(slices: &[Value]) -> Vec<usize> {
    let mut sizes = Vec::from_iter(slices.iter().map(|slice| slice.items("/endpoints").len()));
    sizes.sort_unstable();
    sizes
}

#[test]
fn slice_says_how_each_selected_pod_is() {
    let conditions = |service| {
        let stored = &mut Vec::new();
        publish_slices(stored, &[service], &mixed_pods());
        let mut endpoints = stored[0].items("/endpoints").to_vec();
        endpoints.sort_by_key(|endpoint| endpoint.text("/addresses/0").to_owned());
        assert!(endpoints.iter().all(|endpoint| endpoint["zone"] == "east"));
        let flags =
            |it: &Value| ["/ready", "/serving", "/terminating"].map(|at| it["conditions"].flag(at));
        Vec::from_iter(endpoints.iter().map(flags))
    };
    assert_eq!(
        conditions(service()),
        [[true, true, false], [false, false, false], [false, true, true]]
    );
    let publishing = with(service(), "/spec/publishNotReadyAddresses", true);
    assert_eq!(
        conditions(publishing),
        [[true, true, false], [true, false, false], [true, true, true]]
    );
}

#[test]
fn address_that_the_server_would_refuse_is_left_out() {
    let unfit =
        ["127.0.0.1", "169.254.0.1", "0.0.0.0", "224.0.0.1", "::1", "fe80::1", "::ffff:127.0.0.1"];
    for (address, is_kept) in
        unfit.map(|it| (it, false)).into_iter().chain([("10.0.0.1", true), ("fd00::1", true)])
    {
        let pod = with(pod(1), "/status/podIPs", json!([{"ip": address}]));
        assert_eq!(Backend::read(&pod).is_some(), is_kept, "{address}");
    }
}

#[test]
fn change_to_one_pod_rewrites_one_slice() {
    let (stored, services) = (&mut Vec::new(), &[service()]);
    let mut pods = Vec::from_iter((1..=250).map(pod));
    publish_slices(stored, services, &pods);
    assert_eq!(sizes(stored), [50, 100, 100]);
    pods[7]["status"]["conditions"] = json!([]);
    assert_eq!(publish_slices(stored, services, &pods), 1);
    pods.push(pod(251));
    assert_eq!(publish_slices(stored, services, &pods), 1);
    pods.remove(0);
    assert_eq!(publish_slices(stored, services, &pods), 1);
    assert_eq!(sizes(stored).iter().sum::<usize>(), 250);

    publish_slices(stored, services, &[]);
    assert_eq!(sizes(stored), [0]);
}

#[test]
fn slices_are_divided_by_family_and_by_the_numbers_of_named_ports() {
    let stored = &mut Vec::new();
    let pods = [pod(1), pod(2), with(pod(3), "/spec/containers/0/ports/0/containerPort", 9090)];
    publish_slices(stored, &[with(service(), "/spec/ipFamilies", json!(["IPv4", "IPv6"]))], &pods);
    assert_eq!(sizes(stored), [1, 1, 2, 2]);
    publish_slices(stored, &[with(service(), "/spec/ports/0/targetPort", 80)], &pods);
    assert_eq!((sizes(stored), stored[0].text("/addressType")), (vec![3], "IPv4"));
}

#[test]
fn slices_follow_their_service_and_leave_other_managers_alone() {
    let stored = &mut Vec::new();
    publish_slices(stored, &[service()], &[pod(1)]);
    let mut foreign = with(stored[0].clone(), "/metadata/name", "foreign");
    foreign["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] = "someone".into();
    stored.push(foreign.clone());

    publish_slices(
        stored,
        &[with(service(), "/metadata/labels", json!({"new": "label"}))],
        &[pod(1)],
    );
    assert_eq!((stored[1].label("new"), stored[1].label("tier")), (Some("label"), None));
    publish_slices(stored, &[with(service(), "/metadata/uid", "2")], &[pod(1)]);
    assert_eq!((stored.len(), stored[1].text("/metadata/ownerReferences/0/uid")), (2, "2"));
    publish_slices(stored, &[], &[pod(1)]);
    assert_eq!(*stored, [foreign]);
}

#[test]
fn nothing_is_published_before_the_pods_are_listed() {
    let service = || listings(&[service()], &[]).into_iter().take(1);
    let known =
        [slices::News::Zone(Update::All([].into())), slices::News::Slice(Update::All([].into()))];
    let news = service().map(slices::News::Listing).chain(known);
    assert_eq!(plan(slices::Publisher::default(), news), Plan::default());
    let news = service()
        .map(classic::News::Listing)
        .chain([classic::News::Endpoints(Update::All([].into()))]);
    assert_eq!(plan(classic::Publisher::default(), news), Plan::default());
}

#[test]
fn endpoints_list_ready_and_unready_pods_apart() {
    let stored = &mut Vec::new();
    let mut pods = mixed_pods().to_vec();
    pods[0]["spec"]["hostname"] = "one".into();
    pods[0]["spec"]["subdomain"] = "web".into();
    pods.push(with(pod(8), "/spec/containers/0/ports/0/protocol", "UDP"));
    publish_endpoints(stored, &[service()], &pods);
    let entry = |number| {
        let name = format!("web-{number}");
        let target = json!({"kind": "Pod", "namespace": "shop", "name": name, "uid": name});
        json!({"ip": format!("10.0.0.{number}"), "nodeName": "a", "targetRef": target})
    };
    let subset = json!({
        "addresses": [with(entry(1), "/hostname", "one")],
        "notReadyAddresses": [entry(2)],
        "ports": [{"port": 8080, "protocol": "TCP"}],
    });
    assert_eq!(stored[0]["subsets"], json!([subset]));
}

#[test]
fn endpoints_are_cut_to_their_capacity_and_say_so_only_then() {
    let stored = &mut Vec::new();
    for (count, annotation) in [(1001, Some("truncated")), (1000, None)] {
        publish_endpoints(stored, &[service()], &Vec::from_iter((1..=count).map(pod)));
        assert_eq!(stored[0].items("/subsets/0/addresses").len(), 1000);
        assert_eq!(stored[0].annotation("endpoints.kubernetes.io/over-capacity"), annotation);
    }
}

#[test]
fn endpoints_that_are_kept_by_hand_are_left_alone() {
    let stored = &mut Vec::new();
    publish_endpoints(stored, &[service()], &[pod(1)]);
    let by_hand = [with(service(), "/spec/selector", Value::Null)];
    assert_eq!(publish_endpoints(stored, &by_hand, &[pod(2)]), 0);
    assert_eq!(
        publish_endpoints(
            &mut vec![with(stored[0].clone(), "/metadata/labels", json!({}))],
            &[],
            &[]
        ),
        0
    );
    publish_endpoints(stored, &[], &[]);
    assert!(stored.is_empty());
}
