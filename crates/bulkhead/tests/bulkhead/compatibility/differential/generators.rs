//! The objects that `kubectl create` makes by itself, which it sends as protobuf.

use serde_json::Value;

use super::normal::Normaliser;
use super::report::Report;
use super::{Server, on_both};

const COMMANDS: &[&str] = &[
    "namespace a",
    "configmap a --from-literal=k=v",
    "secret generic a --from-literal=k=v",
    "serviceaccount a",
    "service nodeport a --tcp=80:web",
    "deployment a --image=i --replicas=0 --port=80",
    "job a --image=i",
    "cronjob a --image=i --schedule=@daily",
    "quota a --hard=cpu=1000m",
    "poddisruptionbudget a --selector=k=v --min-available=50%",
    "role a --verb=get --resource=pods",
    "clusterrolebinding a --clusterrole=view --serviceaccount=default:a",
    "ingress a --rule=example.com/=s:80",
];

pub(super) fn compare(servers: &[Server; 2], report: &mut Report) {
    for command in COMMANDS {
        let line = format!("create {command} --dry-run=server --show-managed-fields -o=json");
        let [stock, ours] = on_both(servers, |server| {
            let shown = server.kubectl.ok(&line.split(' ').collect::<Vec<_>>());
            let mut object: Value = serde_json::from_str(&shown).unwrap();
            Normaliser::new(command).apply(&mut object);
            object
        });
        report.add_documents(format!("kubectl {line}"), &stock, &ours);
    }
}
