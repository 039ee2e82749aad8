//! The rules for probes and lifecycle hooks.

use crate::names;
use crate::validation::Field;

pub(super) fn validate_all(container: Field, spec: Field) {
    let grace = spec.at("terminationGracePeriodSeconds").integer();
    for hook in ["lifecycle.postStart", "lifecycle.preStop"] {
        container.at(hook).then(|hook| handler(hook, grace));
    }
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.at(name).present() else { continue };
        handler(probe, grace);
        probe.counts(&["initialDelaySeconds", "timeoutSeconds", "periodSeconds"]);
        probe.counts(&["successThreshold", "failureThreshold"]);
        let own_grace = probe.at("terminationGracePeriodSeconds").at_least(1);
        if name == "readinessProbe" {
            own_grace.ensure(!own_grace.is_set(), "a readiness probe never stops its container");
        } else {
            probe.at("successThreshold").between(1, 1);
        }
    }
}

fn handler(handler: Field, grace: i64) {
    let Some(name) = handler.first_of(&["exec", "httpGet", "tcpSocket", "grpc", "sleep"]) else {
        return handler.missing("give an action, such as exec or httpGet");
    };
    let action = handler.at(name);
    match name {
        "exec" => _ = action.at("command").required(),
        "sleep" => {
            let fits = (0..=grace).contains(&action.at("seconds").integer());
            action.ensure(
                fits,
                "must last from 0 seconds to the pod's terminationGracePeriodSeconds",
            );
        }
        _ => _ = action.at("port").port_or_name(),
    }
    action.at("scheme").one_of(&["HTTP", "HTTPS"]);
    let headers = action.at("httpHeaders");
    headers
        .items()
        .for_each(|header| headers.syntax_of(header.at("name").text(), names::header_name));
}
