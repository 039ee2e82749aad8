//! The conditions that keep the controllers of volumes from giving away or destroying data.

use objects::meta::Meta;
use objects::volumes::{Claim, Class, Holder, Volume, local};
use serde_json::Value;

use crate::Objects;

const CLASSES: (&str, &str) = ("storage.k8s.io", "storageclasses");

/// A new volume is the one that its claim's class and node describe.
pub(crate) fn check_provision(objects: &dyn Objects, new: &Value) -> Result<(), String> {
    let claim = namesake(objects, Volume::read(new).holder.as_ref());
    let claim = claim.ok_or("it names no claim that exists")?;
    let class = objects.get(CLASSES.0, CLASSES.1, "", &claim.terms.class);
    let node = claim.selected_node.as_ref().and_then(|node| objects.get("", "nodes", "", node));
    let (class, node) = class.zip(node).ok_or("the claim has no class or no selected node")?;
    let expected = local::volume(&claim, &class, &node)?;
    let compared =
        ["/metadata/name", "/metadata/annotations", "/metadata/ownerReferences", "/spec"];
    match compared.into_iter().find(|field| expected.at(field) != new.at(field)) {
        Some(field) => Err(format!("{field} differs")),
        None => Ok(()),
    }
}

/// A write to a claim or a volume does only what binding and releasing call for.
pub(crate) fn check_binding(
    objects: &dyn Objects,
    resource: &str,
    old: &Value,
    new: &Value,
) -> Result<(), String> {
    let verdict = match resource {
        "persistentvolumes" => check_volume(objects, &Volume::read(old), &Volume::read(new)),
        _ => check_claim(objects, &Claim::read(old), &Claim::read(new)),
    };
    verdict.map_err(Into::into)
}

fn check_volume(objects: &dyn Objects, old: &Volume, new: &Volume) -> Result<(), &'static str> {
    let claim = namesake(objects, old.holder.as_ref());
    let status = |volume: &Volume| (volume.phase.clone(), volume.message.clone());
    // Whoever keeps a released volume may delete its data.
    if new.phase == "Released" && status(old) != status(new) && !old.is_forsaken(claim.as_ref()) {
        return Err("the volume's claim is still there");
    }
    if old.holder == new.holder {
        return Ok(());
    }
    if let Some(given) = namesake(objects, new.holder.as_ref()).filter(|it| new.is_held_by(it)) {
        return old.check_for(&given);
    }
    // A claim names one volume for life, so one that names another has never written to this.
    let was_never_used = claim.is_some_and(|it| old.is_held_by(&it) && old.is_forsaken(Some(&it)));
    let set_aside = old.holder.clone().map(|holder| Holder { uid: String::new(), ..holder });
    let undone = set_aside.filter(|_| !old.is_bound_by_controller);
    if was_never_used && new.holder == undone {
        Ok(())
    } else {
        Err("the volume may hold its claim's data, or the new claim does not exist")
    }
}

fn check_claim(objects: &dyn Objects, old: &Claim, new: &Claim) -> Result<(), &'static str> {
    if old.volume != new.volume {
        let volume = objects.get("", "persistentvolumes", "", &new.volume);
        if !volume.is_some_and(|volume| Volume::read(&volume).is_held_by(new)) {
            return Err("the volume is not this claim's");
        }
    }
    if old.terms.class != new.terms.class {
        let class = objects.get(CLASSES.0, CLASSES.1, "", &new.terms.class);
        if !class.is_some_and(|class| Class::read(&class).is_default) {
            return Err("the class is not a default one");
        }
    }
    Ok(())
}

fn namesake(objects: &dyn Objects, holder: Option<&Holder>) -> Option<Claim> {
    let Holder { namespace, name, .. } = holder?;
    Some(Claim::read(&objects.get("", "persistentvolumeclaims", namespace, name)?))
}
