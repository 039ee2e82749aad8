//! The caller's own rule that comes closest to a refused request.

use serde::{Deserialize, Serialize};

use super::Source;
use crate::rbac::{Binding, Gap, Rule, Subject};
use crate::{Identity, Request, State, group};

/// A rule that is further off than this would only distract.
const FURTHEST: u32 = distance(Gap::Resource);

#[derive(Debug, Deserialize, Serialize)]
pub struct Miss {
    pub grant: Source,
    /// Each way in which it falls short, to follow a "but".
    pub gaps: Vec<String>,
}

struct Candidate<'a> {
    binding: &'a Binding,
    rule: Option<&'a Rule>,
    gaps: Vec<Gap>,
}

pub(super) fn nearest(state: &State, identity: &Identity, request: &Request) -> Option<Miss> {
    let candidates = state.rbac.held_anywhere(identity).flat_map(|binding| {
        let rules = state.rbac.role_bound_by(binding);
        let missing_role = rules.is_none().then_some(None);
        let rules = rules.into_iter().flatten().map(Some).chain(missing_role);
        rules.map(move |rule| Candidate::new(binding, rule, request))
    });
    let Candidate { binding, rule, gaps } = candidates
        .filter(|candidate| candidate.is_worth_telling(identity))
        .min_by_key(|it| (it.distance(), &it.binding.namespace, &it.binding.name))?;
    let gaps = gaps.into_iter().map(|gap| describe(gap, binding, request)).collect();
    Some(Miss { grant: Source::role(binding, identity, rule), gaps })
}

impl<'a> Candidate<'a> {
    fn new(binding: &'a Binding, rule: Option<&'a Rule>, request: &Request) -> Self {
        let mut gaps = match rule {
            Some(rule) => rule.gaps(request).map(|gap| refined(gap, rule, request)).collect(),
            None => vec![Gap::Role],
        };
        gaps.extend((!binding.holds_for(request)).then_some(Gap::Namespace));
        Self { binding, rule, gaps }
    }

    fn distance(&self) -> u32 {
        self.gaps.iter().copied().map(distance).sum()
    }

    fn is_worth_telling(&self, identity: &Identity) -> bool {
        // What everyone has was not given with this request in mind.
        let is_everyones = || {
            let everyone = [group::AUTHENTICATED, group::SERVICE_ACCOUNTS].map(Subject::group);
            self.binding.subject_for(identity).is_some_and(|subject| everyone.contains(&subject))
        };
        (1..=FURTHEST).contains(&self.distance())
            && !(self.gaps.contains(&Gap::Resource) && is_everyones())
    }
}

/// A rule for `pods` is close to a request for `pods/log`, and the other way round.
fn refined(gap: Gap, rule: &Rule, request: &Request) -> Gap {
    let resource = request.resource().map(|target| target.resource.as_str());
    let is_related = rule.resources.iter().any(|listed| listed.split('/').next() == resource);
    if gap == Gap::Resource && is_related { Gap::Subresource } else { gap }
}

const fn distance(gap: Gap) -> u32 {
    match gap {
        Gap::Name => 1,
        Gap::Namespace | Gap::Subresource | Gap::Group => 2,
        Gap::Verb => 3,
        Gap::Role => 5,
        Gap::Resource => 7,
    }
}

fn describe(gap: Gap, binding: &Binding, request: &Request) -> String {
    match (gap, request.resource()) {
        (Gap::Role, _) => "the role does not exist".to_owned(),
        (Gap::Verb, _) => format!("the rule does not list the verb {:?}", request.verb),
        (Gap::Namespace, None) => "only a ClusterRoleBinding grants paths".to_owned(),
        (_, None) => "the rule does not list this path".to_owned(),
        (Gap::Namespace, _) => {
            format!("the binding holds only in namespace {:?}", binding.namespace)
        }
        (Gap::Group, Some(target)) => {
            format!("the rule does not list the API group {:?}", target.group)
        }
        (Gap::Name, Some(_)) => "the rule covers only the objects that it names".to_owned(),
        (Gap::Resource | Gap::Subresource, Some(target)) => {
            let resource = format!("{}/{}", target.resource, target.subresource);
            format!("the rule does not list {:?}", resource.trim_end_matches('/'))
        }
    }
}
