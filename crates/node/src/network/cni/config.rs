//! From a folder of network configurations to what each plugin is given.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ipnet::Ipv4Net;
use objects::meta::Meta;
use objects::names;
use serde_json::{Value, json};

use crate::folder::entries;

/// The versions of the specification that the agent speaks, the newest first.
const VERSIONS: [&str; 7] = ["1.1.0", "1.0.0", "0.4.0", "0.3.1", "0.3.0", "0.2.0", "0.1.0"];

/// The [`inputs`] of the first configuration in `folder`.
pub fn read(folder: &Path, range: Option<Ipv4Net>) -> io::Result<Vec<Value>> {
    let path = files(folder, &["conflist", "conf", "json"])?.into_iter().next();
    let path = path.ok_or_else(|| {
        io::Error::other(format!("there is no CNI configuration in {}", folder.display()))
    })?;
    let mut config = document(&path)?;
    // A list goes on in the folder that has its name.
    let name = config.text("/name");
    if !config.has("/type") && !config.flag("/loadOnlyInlinedPlugins") && is_name(name) {
        let mut plugins = config.items("/plugins").to_vec();
        for more in files(&folder.join(name), &["conf"])? {
            plugins.push(document(&more)?);
        }
        config["plugins"] = plugins.into();
    }
    inputs(&config, range).map_err(|why| unusable(&path, why))
}

/// What each plugin of a configuration is given, on a node with this pod `range`.
pub fn inputs(config: &Value, range: Option<Ipv4Net>) -> Result<Vec<Value>, String> {
    let plugins = config["plugins"].as_array().map_or(std::slice::from_ref(config), Vec::as_slice);
    if plugins.is_empty() {
        return Err("it lists no plugin".into());
    }
    let input = |plugin: &Value| {
        let name = plugin.text("/type");
        let mut input = (plugin.as_object().filter(|_| is_name(name)).cloned())
            .ok_or_else(|| format!("{name:?} is not the name of a plugin"))?;
        input.insert("name".into(), config["name"].clone());
        input.insert("cniVersion".into(), version(config));
        input.remove("capabilities");
        if plugin.flag("/capabilities/ipRanges") {
            let range = range.ok_or("it needs the node's pod range, and there is none yet")?;
            let ranges = json!({"ipRanges": [[{"subnet": range.to_string()}]]});
            input.insert("runtimeConfig".into(), ranges);
        }
        Ok(Value::Object(input))
    };
    plugins.iter().map(input).collect()
}

/// The newest that both sides speak. With none, the plugins may still know the one that it names.
fn version(config: &Value) -> Value {
    let offered = || config.texts("/cniVersions").chain([config.text("/cniVersion")]);
    let shared = VERSIONS.into_iter().find(|known| offered().any(|it| it == *known));
    shared.map_or_else(|| config["cniVersion"].clone(), Value::from)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && names::path_segment(text).is_ok()
}

/// In the order of their names.
fn files(folder: &Path, extensions: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = if folder.is_file() { Vec::new() } else { entries(folder)? };
    files.retain(|path| {
        path.is_file() && extensions.iter().any(|it| path.extension() == Some(it.as_ref()))
    });
    files.sort();
    Ok(files)
}

fn document(path: &Path) -> io::Result<Value> {
    serde_json::from_slice(&fs::read(path)?).map_err(|error| unusable(path, error.to_string()))
}

fn unusable(path: &Path, why: String) -> io::Error {
    io::Error::other(format!("{} cannot be used: {why}", path.display()))
}
