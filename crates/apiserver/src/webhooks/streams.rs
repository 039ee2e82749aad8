//! `CONNECT`: the admission of exec, attach and port forwarding.

use objects::edit::Edit;
use objects::meta::Meta;
use serde_json::{Value, json};

use super::{Admission, Change};
use crate::call::Call;
use crate::error::Result;
use crate::request::Query;

const FLAGS: [&str; 4] = ["stdin", "stdout", "stderr", "tty"];

/// Shows the webhooks the options of a stream, if `call` opens one. Its query then says what they
/// have allowed, and nothing else.
pub(crate) async fn admit_stream(call: &mut Call) -> Result<()> {
    let kind = match &*call.access.target().subresource {
        _ if !call.served().is("", "pods") => return Ok(()),
        "exec" => "PodExecOptions",
        "attach" => "PodAttachOptions",
        "portforward" => "PodPortForwardOptions",
        _ => return Ok(()),
    };
    let Some(admission) = Admission::new(call, &call.access, "CONNECT") else { return Ok(()) };
    let admission = Admission { body: Some(("", "v1", kind)), ..admission };
    let asked = options(kind, &call.query);
    let mut allowed = asked.clone();
    admission.mutate_body(None, &mut allowed).await?;
    admission.validate(Change { old: None, new: Some(&allowed) }).await?;
    if allowed != asked {
        call.query = query(&allowed);
    }
    call.access.confirm()
}

fn options(kind: &str, query: &Query) -> Value {
    let mut options = json!({"apiVersion": "v1", "kind": kind});
    if kind == "PodPortForwardOptions" {
        let ports = query.all("ports").chain(query.all("port")).flat_map(|list| list.split(','));
        ports.filter_map(|it| it.parse::<u16>().ok()).for_each(|port| options.push("/ports", port));
        return options;
    }
    for flag in FLAGS.into_iter().filter(|flag| query.flag(flag)) {
        options[flag] = true.into();
    }
    options.set("/container", Some(query.text("container")).filter(|name| !name.is_empty()));
    if kind == "PodExecOptions" {
        options["command"] = query.all("command").collect();
    }
    options
}

fn query(options: &Value) -> Query {
    let mut query = form_urlencoded::Serializer::new(String::new());
    let flags = FLAGS.into_iter().filter(|flag| options[flag] == true);
    query.extend_pairs(flags.map(|flag| (flag, "true")));
    query.extend_pairs(options["container"].as_str().map(|name| ("container", name)));
    query.extend_pairs(options.texts("/command").map(|word| ("command", word)));
    query.extend_pairs(options.items("/ports").iter().map(|port| ("ports", port.to_string())));
    Query::parse(&query.finish())
}
