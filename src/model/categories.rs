//! XGBoost's category container. From 3.1 on, XGBoost re-codes a frame's categories by the names in it.

use serde_json::{Value, json};

use crate::data::IntegerType;
use crate::{Label, Schema};

/// XGBoost's number for an array of this type.
fn type_code(integer_type: Option<IntegerType>) -> u8 {
    match integer_type {
        Some(IntegerType::I8) => 9,
        Some(IntegerType::U8) => 10,
        Some(IntegerType::I16) => 11,
        Some(IntegerType::U16) => 12,
        Some(IntegerType::I32) => 13,
        Some(IntegerType::U32) => 14,
        None => 15,
        Some(IntegerType::U64) => 16,
    }
}

/// The container for these features, if any of them is categorical.
pub fn container(schema: &Schema, features: usize) -> Option<Value> {
    if schema.categories.is_empty() {
        return None;
    }
    let (mut columns, mut segments, mut sorted) = (Vec::new(), vec![0], Vec::new());
    let mut has_one_order = true;
    for feature in 0..features {
        let categories = schema.categories.get(&feature).map_or(&[][..], Vec::as_slice);
        let whole = |category: &Label| if let Label::Integer(value) = category { Some(*value) } else { None };
        let mut order: Vec<usize> = (0..categories.len()).collect();
        columns.push(match categories.iter().map(whole).collect::<Option<Vec<i64>>>() {
            Some(values) if !values.is_empty() => {
                order.sort_by_key(|&at| values[at]);
                let integer_type = schema.readings.get(feature).and_then(|reading| reading.integer_type);
                json!({"type": type_code(integer_type), "values": values})
            }
            // XGBoost takes only integers and text, so other categories go by their text.
            _ => {
                let names: Vec<String> = categories.iter().map(Label::to_string).collect();
                order.sort_by_key(|&at| signed(&names[at]));
                has_one_order &= order.is_sorted_by_key(|&at| &names[at]);
                let ends = names.iter().scan(0, |end, name| Some(*end + name.len()).inspect(|next| *end = *next));
                let offsets: Vec<usize> = (!names.is_empty()).then_some(0).into_iter().chain(ends).collect();
                let text = names.concat();
                json!({"offsets": offsets, "values": signed(&text), "utf8_bytes": text.as_bytes()})
            }
        });
        sorted.extend(order);
        segments.push(sorted.len());
    }
    // XGBoost 3.5 prefers `utf8_bytes`, but then takes `sorted_idx` to order unsigned bytes. Every version reads
    // `values`.
    if !has_one_order {
        columns.iter_mut().filter_map(Value::as_object_mut).for_each(|column| drop(column.remove("utf8_bytes")));
    }
    Some(json!({"enc": columns, "feature_segments": segments, "sorted_idx": sorted}))
}

fn signed(text: &str) -> &[i8] {
    bytemuck::cast_slice(text.as_bytes())
}
