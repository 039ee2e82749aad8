//! Cluster DNS, as pods use it.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use node::network::AGENT_ADDRESS;
use serde_json::json;
use testkit::cluster::NODE;
use testkit::machines::{Network, OUTSIDE};
use testkit::{need, needs, wait};

use super::{PORT, Pod, SERVICES, Stage, TRY, exchange, flow, serve};
use crate::BULKHEAD;
use crate::fixtures::{Busybox, assert_says, wait_for_log};

fn query(name: &str, kind: RecordType) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    message.to_vec().unwrap()
}

fn over_udp(name: &str, kind: RecordType) -> io::Result<Message> {
    let answer = exchange(&flow((AGENT_ADDRESS, 53)), &query(name, kind))?;
    Ok(Message::from_vec(&answer).unwrap())
}

fn over_tcp(name: &str, kind: RecordType) -> io::Result<Message> {
    let mut stream = TcpStream::connect_timeout(&(AGENT_ADDRESS, 53).into(), TRY)?;
    let (query, mut length) = (query(name, kind), [0; 2]);
    stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat())?;
    stream.read_exact(&mut length)?;
    let mut answer = vec![0; u16::from_be_bytes(length).into()];
    stream.read_exact(&mut answer).map(|()| Message::from_vec(&answer).unwrap())
}

pub(super) fn is_answered(name: &str) -> bool {
    over_udp(name, RecordType::A).or_else(|_| over_tcp(name, RecordType::A)).is_ok()
}

/// Asks both ways until the answer holds exactly these records.
#[track_caller]
pub(super) fn await_records(pod: &Pod, name: &str, kind: RecordType, expected: &[&str]) {
    for ask in [over_udp, over_tcp] {
        wait::until(&format!("{name} to be {expected:?}"), || {
            let answer = pod.run(|| ask(name, kind));
            answer.is_ok_and(|it| {
                it.answers.iter().map(|record| record.data.to_string()).eq(expected.iter().copied())
            })
        });
    }
}

#[test]
fn pods_find_services_one_another_and_the_world_by_name() {
    need!(needs::program("nft"));
    let network = need!(Network::new(BULKHEAD));
    let busybox = need!(Busybox::on(&network));
    // The first has no server.
    let cluster = network.up(&[&format!("--dns-upstream={OUTSIDE}:54,{OUTSIDE}")]);
    let stage = Stage::new(&cluster, &busybox);
    network.dns().add("example.test", OUTSIDE);
    network.outside(|| serve("outside"));
    let (address, _) = stage.service("web", json!({"selector": {"app": "db"}}));
    stage.service("set", json!({"selector": {"app": "db"}, "clusterIP": "None"}));
    let spec = json!({"type": "ExternalName", "externalName": "example.test"});
    stage.admin.post(SERVICES, &json!({"metadata": {"name": "alias"}, "spec": spec})).ok();
    let [db] = stage.servers([("db-0", NODE, json!({"hostname": "first", "subdomain": "set"}))]);

    let (own, first) = (db.address.to_string(), "first.set.default.svc.cluster.local.");
    let web = "web.default.svc.cluster.local.";
    let reverse = |address: Ipv4Addr| Name::from(address).to_string();
    for (name, kind, expected) in [
        (web, RecordType::A, &[&*address.to_string()][..]),
        ("set.default.svc.cluster.local.", RecordType::A, &[&own]),
        (first, RecordType::A, &[&own]),
        (&format!("_tcp._tcp.{web}"), RecordType::SRV, &[&format!("0 100 80 {web}")]),
        (&reverse(address), RecordType::PTR, &[web]),
        (&reverse(db.address), RecordType::PTR, &[first]),
        ("alias.default.svc.cluster.local.", RecordType::A, &["example.test.", "203.0.113.53"]),
        ("example.test.", RecordType::A, &["203.0.113.53"]),
    ] {
        await_records(&db, name, kind, expected);
    }
    for name in ["absent.test.", "absent.default.svc.cluster.local."] {
        let answer = db.run(|| over_tcp(name, RecordType::A)).unwrap();
        assert_eq!(answer.metadata.response_code, ResponseCode::NXDomain);
    }

    // A real resolver, with the files that the pods are given.
    let script = format!(
        "for at in 'web 80' 'first.set {PORT}' 'alias {PORT}'; do \
         until nc $at </dev/null | grep .; do sleep 0.1; done; done; hostname -f; echo end"
    );
    stage.create("client", NODE, &script, json!({"subdomain": "set"}));
    let outside = json!({"hostNetwork": true, "dnsPolicy": "ClusterFirstWithHostNet"});
    stage.create("host", NODE, &script.replace("hostname -f; ", ""), outside);
    let client = stage.find("client").address;
    let met = format!("db-0 {client}\ndb-0 {client}\noutside 192.0.2.1\n");
    let said = wait_for_log(&stage.admin, "client", "end");
    assert_says(&said, &[&met, "client.set.default.svc.cluster.local\n"]);
    assert_says(&wait_for_log(&stage.admin, "host", "end"), &["db-0", "outside"]);
    assert!(network.dns().asked().iter().all(|name| !name.ends_with("cluster.local")));
}
