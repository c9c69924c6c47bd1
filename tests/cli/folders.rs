//! Folders of Parquet files, and Arrow's batches as a frame.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray};
use focalboost::table::{Dialect, Encoder, Examples, Frame, Roles, read_training};
use focalboost::{Result, Threads};

use crate::files::Folder;
use crate::tables::{assert_cells, assert_error, texts};

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn integers<const N: usize>(values: [i64; N]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

impl Folder {
    fn part(&self, name: &str, batch: &RecordBatch) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(batch).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    fn read(&self, roles: Roles) -> Result<Examples> {
        read_training(&self.path(""), &roles, &Dialect::default(), Threads::all())
    }
}

#[test]
fn part_files_and_partitions_are_one_table() {
    let folder = Folder::new();
    assert_error(folder.read(Roles::default()), "no Parquet files");
    let first = batch([("x", integers([1, 2])), ("y", integers([0, 1]))]);
    folder.part("year=2023/city=S%C3%A3o Paulo/part-0.parquet", &first);
    let reordered = batch([("y", integers([0])), ("x", Arc::new(Float64Array::from(vec![3.5])))]);
    folder.part("year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0", &reordered);
    folder.part("_temporary/part-9.parquet", &first);
    folder.write("_SUCCESS", "");
    folder.write("year=2024/.part-0.crc", "crc");
    let examples = folder.read(Roles::default()).unwrap();
    assert_cells(&examples, &[1.0, 2023.0, 0.0, 2.0, 2023.0, 0.0, 3.5, 2024.0, f32::NAN]);
    assert_eq!(examples.data.schema().categories[&2], texts(["São Paulo"]));
    assert_eq!(examples.data.labels(), [0.0, 1.0, 0.0]);

    let late = "year=2025/city=Rome/part-0.parquet";
    folder.part(late, &batch([("x", Arc::new(StringArray::from(vec!["oops"]))), ("y", integers([0]))]));
    assert_error(folder.read(Roles::default()), &format!("{late}, row 1, column \"x\": \"oops\" is not a number"));
    folder.part(late, &batch([("z", integers([1])), ("y", integers([0]))]));
    assert_error(folder.read(Roles::default()), &format!("{late} has the columns \"z\", \"y\""));
    folder.write(late, "x,y\n");
    assert_error(folder.read(Roles::default()), &format!("{late}: it is not Parquet"));
    folder.part(late, &first);
    folder.part("zzz.parquet", &first);
    assert_error(folder.read(Roles::default()), "not partitioned by the same columns");
    folder.part("_delta_log/0.parquet", &first);
    assert_error(folder.read(Roles::default()), "Delta table");
}

#[test]
fn a_structs_fields_are_columns_and_a_list_is_refused() {
    let (fields, arrays, _) = StructArray::from(batch([("a", integers([1, 2])), ("b", integers([3, 4]))])).into_parts();
    let pair = StructArray::new(fields, arrays, Some(vec![true, false].into()));
    let list = ListArray::from_iter_primitive::<arrow_array::types::Int32Type, _, _>([Some([Some(1)]), None]);
    let folder = Folder::new();
    folder.part("t", &batch([("list", Arc::new(list)), ("pair", Arc::new(pair)), ("y", integers([0, 1]))]));
    assert_error(folder.read(Roles::default()), "it holds lists");
    let examples = folder.read(Roles { drop: vec!["0".into()], ..Roles::default() }).unwrap();
    assert_cells(&examples, &[1.0, 3.0, f32::NAN, f32::NAN]);
    assert_eq!(examples.data.schema().feature_names.as_deref().unwrap(), ["pair.a", "pair.b"]);
}

#[test]
fn a_frames_floats_are_shared_and_its_text_is_read() {
    let floats = Arc::new(Float32Array::from(vec![0.5, 1.5]));
    let frame = |words: Vec<&str>| {
        Frame::from_batches(&[batch([("x", floats.clone()), ("word", Arc::new(StringArray::from(words)))])]).unwrap()
    };
    let (encoded, schema) = frame(vec!["b", "a"]).learn(&[], &[], Threads::ONE).unwrap();
    assert_eq!(schema.categories[&1], texts(["a", "b"]));
    assert_eq!(floats.values().inner().strong_count(), 2);
    drop(encoded);
    assert_eq!(floats.values().inner().strong_count(), 1);

    let later = frame(vec![" b", "c"]).encode(&Encoder::new(&schema, 2).unwrap(), Threads::ONE).unwrap();
    let dense = later.matrix().unwrap().select_rows(&[0, 1], Threads::ONE).unwrap();
    assert!(format!("{dense:?}").contains("[0.5, 1.0, 1.5, NaN]"), "{dense:?}");
}
