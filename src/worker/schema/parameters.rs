//! Rewrites a tool's parameters into the part of JSON Schema that llama.cpp's grammars enforce.
//!
//! llama.cpp ignores the keywords that it does not know, and all that stands beside a `$ref`, an
//! `anyOf` or an `enum`. So it is given only what it enforces, and the rest is reported.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::{
    Validator, calendar,
    document::{Document, Types, listed_values},
    walk::{items, visit_all},
};

/// The longest repetition that llama.cpp's grammars are sure to take.
const LONGEST: u64 = 1000;
/// So many keywords of one schema are reported, at most.
const MOST_REPORTED: usize = 4;

const COMBINATIONS: [&str; 4] = ["$ref", "anyOf", "oneOf", "allOf"];
/// The other keywords that constrain a value of any type.
const GENERAL: [&str; 9] =
    ["type", "const", "enum", "not", "if", "then", "else", "$dynamicRef", "$recursiveRef"];
/// The keywords that constrain values of one type, and let any other pass.
#[rustfmt::skip]
const TYPED: [(&str, &[&str]); 4] = [
    ("object", &[
        "properties", "required", "additionalProperties", "patternProperties", "propertyNames", "minProperties",
        "maxProperties", "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties",
    ]),
    ("array", &[
        "items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains",
        "minContains", "maxContains", "unevaluatedItems",
    ]),
    ("string", &["minLength", "maxLength", "pattern", "format"]),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
];

/// Lists every object's required properties before its optional ones.
///
/// That is the only order that llama.cpp's grammars allow. A model that is shown another order writes
/// the arguments in that one, and the grammar then drops those that come too early.
pub(crate) fn put_required_first(schema: &mut Value) {
    visit_all(schema, &mut |schema| {
        let required: HashSet<String> = required(schema).map(String::from).collect();
        if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
            let (mut first, rest): (Map<_, _>, Map<_, _>) =
                std::mem::take(properties).into_iter().partition(|(name, _)| required.contains(name));
            first.extend(rest);
            *properties = first;
        }
    });
}

pub(crate) struct Lowered {
    pub schema: Value,
    /// The paths of the first few keywords that it leaves out, such as `parameters.properties.id.pattern`.
    pub unenforced: Vec<String>,
}

impl Lowered {
    /// `tool` is the tool's place in its request. All tools share one grammar, in which definitions
    /// of the same name would be taken for each other.
    pub(crate) fn new(parameters: &Value, tool: usize) -> Self {
        let mut lowering = Lowering {
            document: Document::new(parameters),
            tool,
            names: HashMap::new(),
            pending: Vec::new(),
            path: Vec::new(),
            unenforced: Vec::new(),
        };
        let mut schema = lowering.lower_at("parameters".into(), parameters);
        while let Some((reference, target)) = lowering.pending.pop() {
            let path = format!("parameters{}", reference[1..].replace('/', "."));
            schema["$defs"][&lowering.names[reference]] = lowering.lower_at(path, target);
        }
        Self { schema, unenforced: lowering.unenforced }
    }
}

struct Lowering<'a> {
    document: Document<'a>,
    tool: usize,
    /// The new name of each reference's target.
    names: HashMap<&'a str, String>,
    /// The references whose targets are yet to be lowered.
    pending: Vec<(&'a str, &'a Value)>,
    path: Vec<String>,
    unenforced: Vec<String>,
}

/// One schema, as it is being lowered.
struct Node<'a> {
    source: &'a Value,
    lowered: Value,
    /// The constraints of the source that the lowered schema does not yet imply.
    open: Vec<&'a str>,
}

impl Node<'_> {
    fn has(&self, keyword: &str) -> bool {
        self.source.get(keyword).is_some()
    }

    /// Notes that the lowered schema implies this keyword.
    fn close(&mut self, keyword: &str) {
        self.open.retain(|open| *open != keyword);
    }

    fn set(&mut self, keyword: &str, value: Value) {
        self.lowered[keyword] = value;
        self.close(keyword);
    }

    fn copy_counts(&mut self, keywords: [&str; 2]) {
        for keyword in keywords {
            if let Some(count) = self.source[keyword].as_u64().filter(|&count| count <= LONGEST) {
                self.set(keyword, count.into());
            }
        }
    }
}

impl<'a> Lowering<'a> {
    fn lower_at(&mut self, step: String, schema: &'a Value) -> Value {
        self.path.push(step);
        let lowered = self.lower(schema);
        self.path.pop();
        lowered
    }

    fn lower_each(&mut self, keyword: &str, schemas: &'a [Value]) -> Value {
        let each = schemas.iter().enumerate();
        each.map(|(index, schema)| self.lower_at(format!(".{keyword}[{index}]"), schema)).collect()
    }

    fn lower(&mut self, source: &'a Value) -> Value {
        let Some(keywords) = source.as_object() else {
            if *source != true {
                self.report("");
            }
            return json!({});
        };
        // Templates read the type and the annotations, whether or not the grammar does.
        let is_kept =
            |key: &str| key == "type" || !is_constraint(key) && !["$defs", "definitions"].contains(&key);
        let kept = keywords.iter().filter(|(key, _)| is_kept(key));
        let mut node = Node {
            source,
            lowered: kept.map(|(key, value)| (key.clone(), value.clone())).collect(),
            open: keywords.keys().map(String::as_str).filter(|key| is_constraint(key)).collect(),
        };
        // Beside a structure, a combination usually only refines it, so the structure matters more.
        let has_structure = node.has("properties") || node.has("items");
        match (listed_values(source), COMBINATIONS.into_iter().find(|keyword| node.has(keyword))) {
            (Some(values), _) => lower_values(&mut node, values),
            (None, Some(keyword)) if !has_structure => self.lower_combination(&mut node, keyword),
            (None, _) => self.lower_typed(&mut node),
        }
        for keyword in node.open {
            self.report(&format!(".{keyword}"));
        }
        node.lowered
    }

    fn report(&mut self, step: &str) {
        if self.unenforced.len() < MOST_REPORTED {
            self.unenforced.push(self.path.concat() + step);
        }
    }

    fn lower_combination(&mut self, node: &mut Node<'a>, keyword: &str) {
        let branches = items(&node.source[keyword]);
        let mut inner = Vec::from_iter(branches);
        match keyword {
            "$ref" => {
                let Some(target) = self.document.target(node.source) else { return };
                let reference = node.source["$ref"].as_str().expect("it has a target");
                if !self.names.contains_key(reference) {
                    self.names.insert(reference, format!("tool{}-{}", self.tool, self.names.len()));
                    self.pending.push((reference, target));
                }
                node.set("$ref", json!(format!("#/$defs/{}", self.names[reference])));
                inner = vec![target];
            }
            _ if branches.is_empty() => return,
            "allOf" if branches.len() > 1 && self.are_separate_objects(branches) => {
                node.set("allOf", self.lower_each(keyword, branches));
            }
            "allOf" => {
                node.lowered["anyOf"] = self.lower_each(keyword, &branches[..1]);
                if branches.len() == 1 {
                    node.close(keyword);
                }
            }
            _ => {
                node.lowered["anyOf"] = self.lower_each(keyword, branches);
                if keyword == "anyOf" || self.document.is_exclusive(node.source) {
                    node.close(keyword);
                }
            }
        }
        let declared = Types::named(&node.source["type"]);
        if inner.iter().all(|schema| self.document.types(schema).is_within(declared)) {
            node.close("type");
        }
    }

    /// Whether the parts of an `allOf` only list different properties. llama.cpp can merge no others.
    fn are_separate_objects(&self, parts: &'a [Value]) -> bool {
        let mut names = HashSet::new();
        parts.iter().map(|part| self.document.target(part).unwrap_or(part)).all(|part| {
            let Some(properties) = part["properties"].as_object() else { return false };
            let mut constraints =
                part.as_object().into_iter().flat_map(Map::keys).filter(|key| is_constraint(key));
            part.get("type").is_none_or(|name| name == "object")
                && constraints.all(|key| ["type", "properties", "required"].contains(&key.as_str()))
                && required(part).all(|name| properties.contains_key(name))
                && properties.keys().all(|name| names.insert(name))
        })
    }

    fn lower_typed(&mut self, node: &mut Node<'a>) {
        // With no type, any value of the type that its keywords are about will do.
        let implied = TYPED.iter().find(|(_, keywords)| keywords.iter().any(|keyword| node.has(keyword)));
        if let Some((name, _)) = implied.filter(|_| !node.has("type")) {
            node.lowered["type"] = json!(name);
        }
        node.close("type");
        let types = Types::named(&node.lowered["type"]);
        for (name, keywords) in TYPED {
            if !types.meets(Types::named(&json!(name))) {
                node.open.retain(|open| !keywords.contains(open));
            }
        }
        if types.meets(Types::OBJECT) {
            self.lower_object(node);
        }
        if types.meets(Types::ARRAY) {
            self.lower_array(node);
        }
        if types.meets(Types::STRING) {
            lower_string(node);
        }
        if types.and(Types::NUMBER) == Types::INTEGER {
            lower_integer(node);
        }
    }

    fn lower_object(&mut self, node: &mut Node<'a>) {
        let source = node.source;
        if let Some(additional) = source.get("additionalProperties") {
            let lowered = match additional {
                Value::Bool(_) => additional.clone(),
                schema => self.lower_at(".additionalProperties".into(), schema),
            };
            node.set("additionalProperties", lowered);
        }
        if let Some(properties) = source["properties"].as_object() {
            let lower = |(name, schema): (&String, _)| {
                (name.clone(), self.lower_at(format!(".properties.{name}"), schema))
            };
            node.set("properties", properties.iter().map(lower).collect());
        }
        // llama.cpp requires a name only if it is among the properties.
        let undeclared =
            Vec::from_iter(required(source).filter(|name| source["properties"].get(name).is_none()));
        if undeclared.is_empty() {
            node.close("required");
        } else if source.get("additionalProperties").is_none_or(|additional| *additional == true) {
            for name in undeclared {
                node.lowered["properties"][name] = json!({});
            }
            node.lowered["additionalProperties"] = json!(true);
            node.close("required");
        }
        if source["required"].is_array() {
            node.lowered["required"] = source["required"].clone();
        }
    }

    fn lower_array(&mut self, node: &mut Node<'a>) {
        let source = node.source;
        if source["uniqueItems"] == false {
            node.close("uniqueItems");
        }
        node.close("additionalItems");
        let Some(keyword) = ["prefixItems", "items"].into_iter().find(|keyword| source[keyword].is_array())
        else {
            if let Some(item) = source.get("items") {
                node.set("items", self.lower_at(".items".into(), item));
            }
            return node.copy_counts(["minItems", "maxItems"]);
        };
        // A tuple is written whole, with no further items.
        let tuple = items(&source[keyword]);
        node.set("prefixItems", self.lower_each(keyword, tuple));
        node.close("items");
        if source["minItems"].as_u64().is_some_and(|least| least <= tuple.len() as u64) {
            node.close("minItems");
        }
        if source["maxItems"].as_u64().is_some_and(|most| most >= tuple.len() as u64) {
            node.close("maxItems");
        }
    }
}

/// Keeps those of the listed values that the schema's other keywords allow, which enforces all of them.
fn lower_values(node: &mut Node, values: &[Value]) {
    let mut allowed = values.to_vec();
    if node.open.len() > 1
        && let Some(validator) = Validator::new(node.source)
        && values.iter().any(|value| validator.validate(value).is_ok())
    {
        allowed.retain(|value| validator.validate(value).is_ok());
        node.open.clear();
    }
    if !allowed.is_empty() {
        node.close(if node.has("const") { "const" } else { "enum" });
        node.lowered["enum"] = allowed.into();
    }
}

fn lower_string(node: &mut Node) {
    let format = node.source["format"].as_str().unwrap_or_default();
    if let Some(pattern) = calendar::pattern(format) {
        node.lowered["pattern"] = pattern.into();
        node.close("format");
    } else if format == "uuid" {
        node.set("format", format.into());
    } else {
        node.copy_counts(["minLength", "maxLength"]);
    }
}

/// llama.cpp reads only one of the two keywords for each bound, so they are merged.
fn lower_integer(node: &mut Node) {
    for (inclusive, exclusive, inwards) in
        [("minimum", "exclusiveMinimum", 1), ("maximum", "exclusiveMaximum", -1)]
    {
        let bounds = [(inclusive, 0), (exclusive, inwards)].into_iter().filter_map(|(keyword, offset)| {
            let bound = node.source[keyword].as_i64()?.checked_add(offset)?;
            node.close(keyword);
            Some(bound)
        });
        if let Some(bound) = bounds.reduce(if inwards > 0 { i64::max } else { i64::min }) {
            node.lowered[inclusive] = bound.into();
        }
    }
}

fn is_constraint(keyword: &str) -> bool {
    COMBINATIONS.contains(&keyword)
        || GENERAL.contains(&keyword)
        || TYPED.iter().any(|(_, keywords)| keywords.contains(&keyword))
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["required"]).iter().filter_map(Value::as_str)
}

/// Each takes out of lowered parameters a kind of constraint that some families' grammars ignore.
pub(crate) const LOOSENINGS: [fn(&mut Value); 3] = [remove_properties, remove_combination, free_strings];

fn remove_properties(parameters: &mut Value) {
    if let Some(properties) = parameters.get_mut("properties") {
        *properties = json!({});
    }
}

fn remove_combination(parameters: &mut Value) {
    if COMBINATIONS.iter().chain(&["enum"]).any(|keyword| parameters.get(keyword).is_some()) {
        *parameters = json!({"type": "object", "properties": {}});
    }
}

fn free_strings(parameters: &mut Value) {
    let original = parameters.clone();
    let document = Document::new(&original);
    let properties = parameters.get_mut("properties").and_then(Value::as_object_mut);
    for (_, schema) in properties.into_iter().flatten() {
        let types = document.types(schema);
        if types.meets(Types::STRING) && !document.allows_any_string(schema) {
            *schema = json!({"type": types.names()});
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A parameter's lowered schema, and the keywords that it leaves out.
    fn lower(parameter: Value) -> (Value, Vec<String>) {
        let parameters = json!({"properties": {"p": parameter}, "$defs": {"word": {"type": "string"}}});
        let Lowered { schema, unenforced } = Lowered::new(&parameters, 0);
        let keywords = unenforced.iter().map(|path| path.replace("parameters.properties.p.", ""));
        (schema["properties"]["p"].clone(), keywords.collect())
    }

    #[test]
    fn what_the_grammar_would_ignore_is_reported() {
        for (parameter, keyword) in [
            (json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}), "oneOf"),
            (json!({"$ref": "#/$defs/word", "maxLength": 3}), "maxLength"),
            (json!({"$ref": "#/$defs/gone"}), "$ref"),
            (json!({"type": "string", "anyOf": [{"type": "string"}, {"type": "null"}]}), "type"),
            (json!({"properties": {"a": {}}, "anyOf": [{"required": ["a"]}]}), "anyOf"),
            (json!({"allOf": [{"type": "integer"}, {"type": "integer", "minimum": 3}]}), "allOf"),
            (json!({"prefixItems": [{}], "minItems": 2}), "minItems"),
            (json!({"type": "string", "format": "date", "maxLength": 5}), "maxLength"),
            (json!({"type": ["integer", "number"], "minimum": 1}), "minimum"),
            (json!({"properties": {"pattern": {"pattern": "\\d"}}}), "properties.pattern.pattern"),
        ] {
            assert_eq!(lower(parameter.clone()).1, [keyword], "{parameter}");
        }
    }

    #[test]
    fn what_can_be_said_in_the_grammars_terms_is_rewritten() {
        for (parameter, expected) in [
            (
                json!({"oneOf": [{"const": 1}, {"type": "null"}]}),
                json!({"anyOf": [{"enum": [1]}, {"type": "null"}]}),
            ),
            (
                json!({"enum": ["a", "bb", 3], "type": "string", "minLength": 2}),
                json!({"type": "string", "enum": ["bb"]}),
            ),
            (
                json!({"type": "integer", "minimum": 1, "exclusiveMinimum": 5}),
                json!({"type": "integer", "minimum": 6}),
            ),
            (json!({"minItems": 2}), json!({"type": "array", "minItems": 2})),
            (json!({"prefixItems": [true], "items": false}), json!({"type": "array", "prefixItems": [{}]})),
            (json!({"allOf": [{"$ref": "#/$defs/word"}]}), json!({"anyOf": [{"$ref": "#/$defs/tool0-0"}]})),
            (
                json!({"required": ["a"]}),
                json!({"type": "object", "properties": {"a": {}}, "additionalProperties": true, "required": ["a"]}),
            ),
        ] {
            assert_eq!(lower(parameter), (expected, Vec::new()));
        }
    }

    #[test]
    fn required_properties_come_first_at_every_depth_and_otherwise_keep_their_order() {
        let object = |c| json!({"properties": {"b": {}, "a": {}, "d": {}, "c": c}, "required": ["c", "d"]});
        let mut schema = object(json!({"items": object(json!({}))}));
        put_required_first(&mut schema);
        for object in [&schema, &schema["properties"]["c"]["items"]] {
            assert_eq!(
                Vec::from_iter(object["properties"].as_object().unwrap().keys()),
                ["d", "c", "b", "a"]
            );
        }
    }
}
