//! Writing UBJSON.

use serde_json::Value;

use crate::model::XgboostTree;

/// Writes a document whose `trees` are empty, with these in their place.
pub fn to_vec(document: &Value, trees: &[XgboostTree]) -> Vec<u8> {
    let nodes: usize = trees.iter().map(|tree| tree.parents.len()).sum();
    let mut writer = Writer { bytes: Vec::with_capacity(34 * nodes + 1024 * trees.len()), trees };
    writer.value(document);
    writer.bytes
}

struct Writer<'a> {
    bytes: Vec<u8>,
    trees: &'a [XgboostTree],
}

impl Writer<'_> {
    fn marked(&mut self, markers: &[u8], contents: &[u8]) {
        self.bytes.extend_from_slice(markers);
        self.bytes.extend_from_slice(contents);
    }

    fn integer(&mut self, markers: &[u8], value: i64) {
        self.marked(markers, b"L");
        self.bytes.extend_from_slice(&value.to_be_bytes());
    }

    fn text(&mut self, markers: &[u8], text: &str) {
        self.integer(markers, text.len() as i64);
        self.bytes.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.bytes.push(b'Z'),
            Value::Bool(value) => self.bytes.push(if *value { b'T' } else { b'F' }),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => self.integer(b"", whole),
                None => self.marked(b"d", &(number.as_f64().unwrap_or_default() as f32).to_be_bytes()),
            },
            Value::String(text) => self.text(b"S", text),
            Value::Array(items) => {
                self.integer(b"[#", items.len() as i64);
                items.iter().for_each(|item| self.value(item));
            }
            Value::Object(fields) => {
                self.bytes.push(b'{');
                for (key, value) in fields {
                    self.text(b"", key);
                    if key == "trees" && value.as_array().is_some_and(Vec::is_empty) {
                        let trees = std::mem::take(&mut self.trees);
                        self.integer(b"[#", trees.len() as i64);
                        trees.iter().for_each(|tree| self.tree(tree));
                    } else {
                        self.value(value);
                    }
                }
                self.bytes.push(b'}');
            }
        }
    }

    /// XGBoost demands just these types of its arrays.
    fn tree(&mut self, tree: &XgboostTree) {
        macro_rules! arrays {
            ($($marker:literal: $($field:ident)*;)*) => {$($(
                self.text(b"", stringify!($field));
                self.integer(&[b'[', b'$', $marker, b'#'], tree.$field.len() as i64);
                self.bytes.extend(tree.$field.iter().flat_map(|number| number.to_be_bytes()));
            )*)*};
        }
        self.bytes.push(b'{');
        arrays! {
            b'd': base_weights loss_changes split_conditions sum_hessian;
            b'l': categories categories_nodes left_children parents right_children split_indices;
            b'L': categories_segments categories_sizes;
            b'U': default_left split_type;
        }
        self.text(b"", "id");
        self.integer(b"", tree.id as i64);
        self.text(b"", "tree_param");
        self.value(&tree.tree_param);
        self.bytes.push(b'}');
    }
}
