//! Reads struct tags and protobuf messages from the Go packages of the Kubernetes API.
//!
//! Both are formatted by tools, one field to a line, so patterns are enough to read them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static STRUCT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?ms)^type (\w+) struct ?\{(.*?)^?\}$"));
static STRUCT_FIELD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\t(?:\w+ +)?([\w.*\[\]]+) +`(.*)`"));
static JSON_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"json:"([^",]*)([^"]*)""#));
static PROTOBUF_TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r#"protobuf:"\w+,(\d+)"#));
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?ms)^message (\w+) \{(.*?)^\}$"));
static MESSAGE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?m)^ +(?:optional |(repeated) |map<string, )([\w.]+)>? (\w+) = (\d+);")
});

/// What Go knows about one JSON field.
pub(super) struct GoField {
    /// Field numbers, through any inlined structs; empty if protobuf leaves the field out.
    pub(super) wire: Vec<u8>,
    /// The protobuf type of the field, or of its elements.
    pub(super) proto_type: Option<String>,
    pub(super) pointer: bool,
    pub(super) omit_empty: bool,
    pub(super) omit_zero: bool,
}

#[derive(Clone)]
pub(super) struct ProtoField {
    pub(super) name: String,
    pub(super) type_name: String,
    pub(super) repeated: bool,
}

/// The bodies of one package's structs and messages, by name.
#[derive(Default)]
struct Package {
    structs: BTreeMap<String, String>,
    messages: BTreeMap<String, String>,
}

/// Finds types by their OpenAPI names, such as `io.k8s.api.core.v1.Pod`.
pub(super) struct Packages {
    root: PathBuf,
    loaded: BTreeMap<String, Package>,
}

impl Packages {
    pub(super) fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), loaded: BTreeMap::new() }
    }

    /// A struct's fields by JSON name, those of inlined structs included.
    pub(super) fn json_fields(&mut self, name: &str) -> Result<BTreeMap<String, GoField>> {
        let (package, short) = self.find(name)?;
        let body = package.structs.get(short).with_context(|| format!("no struct {name}"))?.clone();
        let mut fields = BTreeMap::new();
        for line in STRUCT_FIELD.captures_iter(&body) {
            let (go_type, tags) = (&line[1], &line[2]);
            let json = JSON_TAG.captures(tags).with_context(|| format!("{tags} lacks json"))?;
            let number = PROTOBUF_TAG.captures(tags).map(|tag| tag[1].parse::<u8>()).transpose()?;
            if json[1].is_empty() {
                let inlined = match go_type {
                    "metav1.TypeMeta" => "io.k8s.apimachinery.pkg.apis.meta.v1.TypeMeta".to_owned(),
                    sibling => format!("{}{sibling}", &name[..name.len() - short.len()]),
                };
                for (key, mut field) in self.json_fields(&inlined)? {
                    field.wire = number.map(|n| [&[n], &*field.wire].concat()).unwrap_or_default();
                    fields.insert(key, field);
                }
                continue;
            }
            let proto_type = number.map(|number| {
                let field = self.message(name)?.remove(&number);
                field.map(|field| field.type_name).with_context(|| format!("no field {number}"))
            });
            let field = GoField {
                wire: number.into_iter().collect(),
                proto_type: proto_type.transpose()?,
                pointer: go_type.starts_with('*'),
                omit_empty: json[2].contains(",omitempty"),
                omit_zero: json[2].contains(",omitzero"),
            };
            fields.insert(json[1].to_owned(), field);
        }
        Ok(fields)
    }

    /// A message's fields by number.
    pub(super) fn message(&mut self, name: &str) -> Result<BTreeMap<u8, ProtoField>> {
        let (package, short) = self.find(name)?;
        let body = package.messages.get(short).with_context(|| format!("no message {name}"))?;
        let fields = MESSAGE_FIELD.captures_iter(body).map(|line| {
            let (name, type_name) = (line[3].to_owned(), line[2].to_owned());
            Ok((line[4].parse()?, ProtoField { name, type_name, repeated: line.get(1).is_some() }))
        });
        fields.collect()
    }

    fn find<'a>(&mut self, name: &'a str) -> Result<(&Package, &'a str)> {
        let (package, short) = name.rsplit_once('.').context("the name has no package")?;
        if !self.loaded.contains_key(package) {
            let folder = self.root.join(package.trim_start_matches("io.k8s.").replace('.', "/"));
            let read = Package::read(&folder).with_context(|| format!("reading {folder:?}"))?;
            self.loaded.insert(package.to_owned(), read);
        }
        Ok((&self.loaded[package], short))
    }
}

impl Package {
    fn read(folder: &Path) -> Result<Self> {
        let mut package = Self::default();
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let (pattern, bodies) = if name == "generated.proto" {
                (&MESSAGE, &mut package.messages)
            } else if name.starts_with("types") && !name.ends_with("_test.go") {
                (&STRUCT, &mut package.structs)
            } else {
                continue;
            };
            let text = fs::read_to_string(&path)?;
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let code = code.collect::<Vec<_>>().join("\n");
            bodies.extend(pattern.captures_iter(&code).map(|it| (it[1].into(), it[2].into())));
        }
        Ok(package)
    }
}
