//! What can be proved of the values that the schemas in one document allow.
//!
//! Every answer errs on the safe side: a set of types may be too large, and two schemas that share
//! no value may not be found disjoint.

use std::cell::Cell;

use serde_json::Value;

use super::walk::items;

/// References may form cycles, or lead to one schema by exponentially many ways. These end the search.
const MOST_STEPS: usize = 1 << 22;
const MOST_DEPTH: usize = 24;

/// A set of JSON types.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    const NONE: Self = Self(0);
    const ALL: Self = Self(0b111_1111);
    pub(super) const INTEGER: Self = Self(0b000_0001);
    pub(super) const NUMBER: Self = Self(0b000_0011);
    pub(super) const STRING: Self = Self(0b000_0100);
    pub(super) const ARRAY: Self = Self(0b000_1000);
    pub(super) const OBJECT: Self = Self(0b001_0000);
    const BOOLEAN: Self = Self(0b010_0000);
    const NULL: Self = Self(0b100_0000);
    const NAMES: [(&str, Self); 7] = [
        ("integer", Self::INTEGER),
        ("number", Self::NUMBER),
        ("string", Self::STRING),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
    ];

    /// The types that the value of a `type` keyword names. If it is absent, that is all of them.
    pub(super) fn named(names: &Value) -> Self {
        match names {
            Value::Array(names) => names.iter().map(Self::named).fold(Self::NONE, Self::or),
            name => {
                Self::NAMES.iter().find(|(known, _)| name == known).map_or(Self::ALL, |&(_, types)| types)
            }
        }
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => {
                Self::INTEGER
            }
            Value::Number(_) => Self::NUMBER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub(super) fn names(self) -> Vec<&'static str> {
        Self::NAMES.iter().filter(|(_, types)| types.is_within(self)).map(|&(name, _)| name).collect()
    }

    pub(super) fn is_within(self, other: Self) -> bool {
        self.and(other) == self
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

pub(super) struct Document<'a> {
    root: &'a Value,
    steps: Cell<usize>,
}

impl<'a> Document<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, steps: Cell::new(0) }
    }

    /// The schema that a schema's `$ref` points at, if that is in this document.
    pub(super) fn target(&self, schema: &Value) -> Option<&'a Value> {
        let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
        self.root.pointer(&percent_encoding::percent_decode_str(pointer).decode_utf8_lossy())
    }

    /// Whether every way through a schema's references comes back to it, without ever describing a value.
    pub(super) fn is_circular(&self, schema: &Value) -> bool {
        self.is_circular_after(schema, &mut Vec::new())
    }

    fn is_circular_after<'b>(&'b self, schema: &'b Value, way: &mut Vec<&'b Value>) -> bool {
        if way.iter().any(|&earlier| std::ptr::eq(earlier, schema)) {
            return true;
        }
        self.steps.set(self.steps.get() + 1);
        if way.len() > MOST_DEPTH || self.steps.get() > MOST_STEPS {
            return false;
        }
        way.push(schema);
        let mut is_circular = |inner| self.is_circular_after(inner, way);
        let mut choices = [&schema["anyOf"], &schema["oneOf"]].into_iter().map(items);
        let answer = self.target(schema).into_iter().chain(items(&schema["allOf"])).any(&mut is_circular)
            || choices.any(|branches| !branches.is_empty() && branches.iter().all(&mut is_circular));
        way.pop();
        answer
    }

    /// The types of the values that a schema allows.
    pub(super) fn types(&self, schema: &Value) -> Types {
        self.types_at(schema, 0)
    }

    /// Whether a schema that allows strings allows all of them.
    pub(super) fn allows_any_string(&self, schema: &Value) -> bool {
        self.allows_any_string_at(schema, 0)
    }

    /// Whether no value fits two branches of a schema's `oneOf`, which then means the same as `anyOf`.
    pub(super) fn is_exclusive(&self, schema: &Value) -> bool {
        let branches = items(&schema["oneOf"]);
        let types = Types::named(&schema["type"]);
        branches.iter().enumerate().all(|(index, branch)| {
            branches[..index].iter().all(|earlier| self.are_disjoint(branch, earlier, types, 0))
        })
    }

    /// Whether the branches of every `oneOf` anywhere within a value exclude each other.
    pub(super) fn are_all_exclusive(&self, value: &Value) -> bool {
        match value {
            Value::Array(values) => values.iter().all(|value| self.are_all_exclusive(value)),
            Value::Object(fields) => {
                self.is_exclusive(value) && fields.values().all(|field| self.are_all_exclusive(field))
            }
            _ => true,
        }
    }

    fn may_go_on(&self, depth: usize) -> bool {
        self.steps.set(self.steps.get() + 1);
        self.steps.get() < MOST_STEPS && depth < MOST_DEPTH
    }

    /// The schemas that a value must fit as well as this one.
    fn parts<'s>(&'s self, schema: &'s Value) -> impl Iterator<Item = &'s Value> {
        self.target(schema).into_iter().chain(items(&schema["allOf"]))
    }

    fn types_at(&self, schema: &Value, depth: usize) -> Types {
        if *schema == false {
            return Types::NONE;
        }
        let mut types = Types::named(&schema["type"]);
        if !self.may_go_on(depth) {
            return types;
        }
        if let Some(values) = listed_values(schema) {
            types = types.and(values.iter().map(Types::of).fold(Types::NONE, Types::or));
        }
        for part in self.parts(schema) {
            types = types.and(self.types_at(part, depth + 1));
        }
        for branches in unions(schema) {
            let of_branches = branches.iter().map(|branch| self.types_at(branch, depth + 1));
            types = types.and(of_branches.fold(Types::NONE, Types::or));
        }
        types
    }

    fn allows_any_string_at(&self, schema: &Value, depth: usize) -> bool {
        let constraints = ["enum", "const", "format", "pattern", "minLength", "maxLength"];
        let allows = |inner| self.allows_any_string_at(inner, depth + 1);
        self.may_go_on(depth)
            && Types::named(&schema["type"]).meets(Types::STRING)
            && constraints.iter().all(|keyword| schema.get(keyword).is_none())
            && self.parts(schema).all(allows)
            && unions(schema).all(|branches| branches.iter().any(allows))
    }

    /// Whether no value of these `types` fits both schemas.
    fn are_disjoint(&self, one: &Value, other: &Value, types: Types, depth: usize) -> bool {
        if !self.may_go_on(depth) {
            return false;
        }
        let shared = types.and(self.types(one)).and(self.types(other));
        if shared == Types::NONE {
            return true;
        }
        if let (Some(ones), Some(others)) = (listed_values(one), listed_values(other)) {
            return ones
                .iter()
                .all(|one| others.iter().all(|other| self.may_go_on(depth) && differ(one, other)));
        }
        self.excludes(one, other, shared, depth + 1) || self.excludes(other, one, shared, depth + 1)
    }

    /// Whether a keyword of `one` rules out every value of these `types` that fits `other`.
    fn excludes(&self, one: &Value, other: &Value, types: Types, depth: usize) -> bool {
        let is_apart = |inner| self.are_disjoint(inner, other, types, depth);
        let tells_apart =
            |name: &str| self.are_disjoint(property(one, name), property(other, name), Types::ALL, depth);
        let mut required = items(&one["required"]).iter().filter_map(Value::as_str);
        self.parts(one).any(is_apart)
            || unions(one).any(|branches| branches.iter().all(is_apart))
            || types.is_within(Types::OBJECT) && required.any(tells_apart)
            || types.is_within(Types::NUMBER) && is_below(one, other)
    }
}

/// The values that a schema's `const` or `enum` lists.
pub(super) fn listed_values(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

/// Lists of schemas, of each of which a value must fit one.
fn unions(schema: &Value) -> impl Iterator<Item = &Vec<Value>> {
    ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array())
}

/// The schema that an object's schema has for one property.
fn property<'a>(schema: &'a Value, name: &str) -> &'a Value {
    let additional = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
    schema["properties"].get(name).or(additional).unwrap_or(&Value::Bool(true))
}

/// In a schema, 1 and 1.0 are the same value. Two arrays or objects are not looked into.
fn differ(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() != other.as_f64(),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => false,
        _ => one != other,
    }
}

/// Whether the bounds put all of one schema's numbers below all of the other's.
fn is_below(low: &Value, high: &Value) -> bool {
    let [maximum, below] = ["maximum", "exclusiveMaximum"].map(|key| low[key].as_f64().unwrap_or(f64::MAX));
    let [minimum, above] = ["minimum", "exclusiveMinimum"].map(|key| high[key].as_f64().unwrap_or(f64::MIN));
    maximum < minimum || maximum <= above || below <= minimum.max(above)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_exclusive(branches: Value) -> bool {
        let pet =
            |kind| json!({"type": "object", "properties": {"kind": {"const": kind}}, "required": ["kind"]});
        let definitions = json!({"cat": pet("cat"), "dog": pet("dog"), "loop": {"$ref": "#/$defs/loop"}});
        let schema = json!({"oneOf": branches, "$defs": definitions});
        Document::new(&schema).is_exclusive(&schema)
    }

    #[test]
    fn branches_are_told_apart_by_type_value_range_or_a_required_property() {
        let closed = |name: &str| json!({"type": "object", "properties": {name: {}}, "required": [name], "additionalProperties": false});
        for branches in [
            json!([{"type": "string"}, {"type": ["integer", "null"]}, {"const": true}]),
            json!([{"enum": ["a", "b"]}, {"const": "c"}]),
            json!([{"type": "integer", "maximum": 4}, {"type": "number", "exclusiveMinimum": 4}]),
            json!([{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]),
            json!([closed("a"), closed("b")]),
        ] {
            assert!(is_exclusive(branches.clone()), "{branches}");
        }
    }

    #[test]
    fn branches_that_share_a_value_are_not_exclusive() {
        for branches in [
            json!([{"type": "integer"}, {"type": "number"}]),
            json!([{"const": 1}, {"enum": [2, 1.0]}]),
            json!([{"type": "integer", "maximum": 4}, {"type": "integer", "minimum": 4}]),
            json!([{"maximum": 4}, {"minimum": 5}]),
            json!([{"type": "object", "required": ["a"]}, {"type": "object", "required": ["b"]}]),
            json!([{"$ref": "#/$defs/cat"}, {"type": "string"}, {"type": "object"}]),
            json!([{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]),
        ] {
            assert!(!is_exclusive(branches.clone()), "{branches}");
        }
    }
}
