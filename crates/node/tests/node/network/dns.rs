use hickory_proto::op::{Edns, Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::opt::EdnsOption;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use node::network::cluster::Cluster;
use node::network::dns::zone::{self, Found};
use node::network::dns::{Reply, Transport, Upstreams};
use serde_json::{Value, json};

use super::{at, cluster, vast};

fn query(question: &str) -> Vec<u8> {
    let (kind, name) = question.split_once(' ').unwrap();
    let name = Name::from_ascii(name.replace('@', "shop.svc.cluster.local.")).unwrap();
    let mut message = Message::query();
    message.add_query(Query::query(name, kind.parse().unwrap()));
    message.to_vec().unwrap()
}

/// The answer's code and sorted records, or what is asked upstream. `@` is the namespace's domain.
fn answer(cluster: &Cluster, question: &str) -> String {
    let said = match Reply::to(&query(question), Transport::Udp, cluster) {
        Reply::Nothing => "nothing".into(),
        Reply::Ask(question) => format!("ask {}", question.message.queries[0].name()),
        Reply::Ready(bytes) => {
            let answer = Message::from_vec(&bytes).unwrap();
            let mut records = Vec::from_iter(answer.answers.iter().map(|it| it.data.to_string()));
            records.sort();
            format!("{:?} {}", answer.metadata.response_code, records.join(", "))
        }
    };
    said.trim_end().replace("shop.svc.cluster.local.", "@")
}

#[test]
fn names_are_those_of_the_specification_and_only_others_are_asked_upstream() {
    let alias = |name: &str| json!({"type": "ExternalName", "externalName": name});
    let members = json!([
        {"addresses": ["10.244.0.2"], "hostname": "db-0"},
        {"addresses": ["10.244.0.3"]},
        {"addresses": ["10.244.0.4"], "hostname": "db-2", "conditions": {"ready": false}},
    ]);
    let cluster = cluster(&[
        ("shop/web", json!({"clusterIP": "10.96.0.9"}), at(&["10.244.0.7"])),
        ("shop/db", json!({"clusterIP": "None"}), members),
        ("shop/empty", json!({"clusterIP": "None"}), at(&[])),
        ("shop/out", alias("example.test"), at(&[])),
        ("shop/in", alias("web.shop.svc.cluster.local."), at(&[])),
        ("shop/loop", alias("loop.shop.svc.cluster.local"), at(&[])),
    ]);
    for (question, expected) in [
        ("A WeB.@", "NoError 10.96.0.9"),
        ("AAAA web.@", "NoError"),
        ("A absent.@", "NXDomain"),
        ("A web.shop.svc.cluster.local.@", "NXDomain"),
        ("A @", "NoError"),
        ("A db.@", "NoError 10.244.0.2, 10.244.0.3"),
        ("A db-0.db.@", "NoError 10.244.0.2"),
        ("A 10-244-0-3.db.@", "NoError 10.244.0.3"),
        ("A db-2.db.@", "NXDomain"),
        ("A empty.@", "NXDomain"),
        ("A 10-244-9-9.shop.pod.cluster.local.", "NoError 10.244.9.9"),
        ("SRV _log._udp.web.@", "NoError 0 100 80 web.@"),
        ("SRV web.@", "NoError 0 100 80 web.@"),
        ("SRV _log._tcp.web.@", "NXDomain"),
        ("SRV _web._tcp.db.@", "NoError 0 50 8080 10-244-0-3.db.@, 0 50 8080 db-0.db.@"),
        ("PTR 9.0.96.10.in-addr.arpa.", "NoError web.@"),
        ("PTR 2.0.244.10.in-addr.arpa.", "NoError db-0.db.@"),
        ("PTR 7.0.244.10.in-addr.arpa.", "NXDomain"),
        ("PTR 1.2.0.192.in-addr.arpa.", "ask 1.2.0.192.in-addr.arpa."),
        ("TXT dns-version.cluster.local.", "NoError 1.1.0"),
        ("CNAME out.@", "NoError example.test."),
        ("A out.@", "ask example.test."),
        ("A in.@", "NoError 10.96.0.9, web.@"),
        ("A loop.@", "ServFail"),
        ("AXFR cluster.local.", "Refused"),
        ("A example.test.", "ask example.test."),
    ] {
        assert_eq!(answer(&cluster, question), expected, "{question}");
    }
    assert_eq!(answer(&Cluster::default(), "A web.@"), "ServFail");
    assert_eq!(answer(&Cluster::default(), "A example.test."), "ask example.test.");
}

#[test]
fn a_long_answer_is_cut_for_udp_and_what_is_no_query_gets_none() {
    let many: Value =
        (1..=200).map(|last| json!({"addresses": [format!("10.0.0.{last}")]})).collect();
    let cluster = cluster(&[("shop/db", json!({"clusterIP": "None"}), many)]);
    let asked = query("A db.@");
    let [cut, whole] = [Transport::Udp, Transport::Tcp].map(|transport| {
        let Reply::Ready(bytes) = Reply::to(&asked, transport, &cluster) else { panic!() };
        bytes
    });
    assert!(cut.len() <= 512 && Message::from_vec(&cut).unwrap().metadata.truncation);
    assert_eq!(Message::from_vec(&whole).unwrap().answers.len(), 200);
    for bytes in (0..asked.len()).map(|length| &asked[..length]).chain([&cut[..]]) {
        assert!(matches!(Reply::to(bytes, Transport::Udp, &cluster), Reply::Nothing));
    }
}

#[test]
fn no_more_records_are_made_than_a_message_could_hold() {
    let (headless, addressed) = (vast("None"), vast("10.96.0.9"));
    for (cluster, host, kind, count) in [
        (&headless, "", RecordType::A, 4096),
        (&headless, "", RecordType::SRV, 1024),
        (&headless, "_p7._tcp.", RecordType::SRV, 1024),
        (&headless, "10-0-62-127.", RecordType::A, 1),
        (&addressed, "", RecordType::SRV, 1024),
    ] {
        let name = Name::from_ascii(format!("{host}db.shop.svc.cluster.local.")).unwrap();
        let Found::Records(records) = zone::look_up(cluster, &name, kind) else { panic!("{name}") };
        assert_eq!(records.len(), count, "{kind} {name}");
    }
}

#[test]
fn only_the_question_of_a_plain_query_goes_upstream() {
    let reply = |change: &dyn Fn(&mut Message)| {
        let mut message = Message::from_vec(&query("A example.test.")).unwrap();
        change(&mut message);
        match Reply::to(&message.to_vec().unwrap(), Transport::Tcp, &cluster(&[])) {
            Reply::Ask(question) => Ok(question.message),
            Reply::Ready(bytes) => Err(Message::from_vec(&bytes).unwrap().metadata.response_code),
            Reply::Nothing => panic!("{message}"),
        }
    };
    let record = || Record::from_rdata(Name::root(), 1, RData::A(super::OWN.into()));
    let malformed = Some(ResponseCode::FormErr);
    assert_eq!(reply(&|it| it.answers.push(record())).err(), malformed);
    assert_eq!(reply(&|it| it.authorities.push(record())).err(), malformed);
    assert_eq!(reply(&|it| it.additionals.extend([record(), record()])).err(), malformed);
    assert_eq!(reply(&|it| it.queries.clear()).err(), malformed);
    assert_eq!(reply(&|it| it.metadata.op_code = OpCode::Update).err(), Some(ResponseCode::NotImp));
    assert_eq!(reply(&|it| it.additionals.push(record())).unwrap().additionals, []);

    let onward = reply(&|message| {
        let mut edns = Edns::new();
        edns.set_dnssec_ok(true).options_mut().insert(EdnsOption::Unknown(65001, vec![7]));
        message.edns = Some(edns);
        message.metadata.recursion_desired = true;
    });
    let Message { metadata, queries, edns: Some(edns), .. } = onward.unwrap() else { panic!() };
    assert!(metadata.recursion_desired && edns.flags().dnssec_ok);
    assert_eq!((queries.len(), edns.options().options.len()), (1, 0));
}

#[test]
fn upstreams_are_addresses_with_or_without_a_port() {
    let upstreams: Upstreams = "192.0.2.1, [::1]:54,::2".parse().unwrap();
    assert_eq!(upstreams.to_string(), "192.0.2.1:53,[::1]:54,[::2]:53");
    assert!("dns.test".parse::<Upstreams>().unwrap_err().contains("\"dns.test\""));
}
