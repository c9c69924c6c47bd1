//! The host, the kernels and the shaders agree on records, buffers and blocks. The build in `races` holds the records
//! against the C++.

use crate::backend::gpu::driver::{KERNELS, Kernel, Slot, layouts};
use naga::back::{hlsl, msl};

use crate::conformance::kernels;

fn snake_case(slot: Slot) -> String {
    let letter =
        |letter: char| if letter.is_uppercase() { format!("_{}", letter.to_lowercase()) } else { letter.into() };
    format!("{slot:?}").chars().map(letter).collect::<String>().split_off(1)
}

#[test]
fn kernels_take_their_slots_in_order() {
    for kernel in KERNELS {
        let source = std::fs::read_to_string(kernels().join(format!("{}.cu", kernel.stage.name))).unwrap();
        let (_, rest) = source.split_once(&format!(") {}(Args args,", kernel.name)).expect(kernel.name);
        let parameters =
            rest[..rest.find(')').unwrap()].split(',').map(|parameter| parameter.rsplit(' ').next().unwrap());
        let slots: Vec<String> = kernel.slots.iter().copied().map(snake_case).collect();
        assert_eq!(parameters.collect::<Vec<_>>(), slots, "{}", kernel.name);
        assert!(slots.len() <= 8);

        let (_, rest) = kernel.stage.ptx.split_once(&format!(".entry {}(", kernel.name)).expect(kernel.name);
        let head = &rest[..rest.find('{').unwrap()];
        assert!(head.contains(&format!("_param_0[{}]", layouts()[0].size)), "{head}");
        assert!(head.contains(&format!(".maxntid {}, 1, 1", kernel.threads)), "{head}");
    }
}

/// Each kernel that has a shader, with the least and the most columns to a workgroup, parsed and validated.
fn shaders() -> impl Iterator<Item = (&'static Kernel, u32, naga::Module, naga::valid::ModuleInfo)> {
    let portable = KERNELS.iter().filter(|kernel| kernel.has_shader());
    portable.flat_map(|&kernel| [(kernel, 4), (kernel, 16)]).map(|(kernel, group)| {
        let source = kernel.stage.wgsl(group);
        let module =
            naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        let mut validator =
            naga::valid::Validator::new(naga::valid::ValidationFlags::all(), naga::valid::Capabilities::empty());
        let info = validator.validate(&module).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)));
        (kernel, group, module, info)
    })
}

#[test]
fn shaders_translate_for_direct3d_and_metal() {
    for (kernel, _, module, info) in shaders() {
        let entry_point = Some((naga::ShaderStage::Compute, kernel.name.to_owned()));
        // FXC, which wgpu falls back on, stops at this shader model.
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V5_1, ..Default::default() };
        let (pipeline, mut text) =
            (hlsl::PipelineOptions { entry_point: entry_point.clone(), ..Default::default() }, String::new());
        let written = hlsl::Writer::new(&mut text, &options, &pipeline).write(&module, &info, None).expect(kernel.name);
        assert!(matches!(&written.entry_point_names[..], [Ok(name)] if text.contains(name)), "{}", kernel.name);

        let options = msl::Options { lang_version: (2, 0), ..Default::default() };
        let pipeline = msl::PipelineOptions { entry_point, ..Default::default() };
        let (text, written) = msl::write_string(&module, &info, &options, &pipeline).expect(kernel.name);
        assert!(matches!(&written.entry_point_names[..], [Ok(name)] if text.contains(name)), "{}", kernel.name);
    }
}

#[test]
fn shaders_share_the_hosts_layouts() {
    for (kernel, group, module, info) in shaders() {
        let entry = module.entry_points.iter().position(|entry| entry.name == kernel.name).expect(kernel.name);
        let used =
            module.global_variables.iter().filter(|(handle, _)| !info.get_entry_point(entry)[*handle].is_empty());
        let (mut bound, mut workgroup_bytes) = (Vec::new(), 0);
        for (_, variable) in used {
            match (variable.space, &variable.binding) {
                (naga::AddressSpace::Storage { .. }, Some(binding)) => {
                    bound.push((
                        binding.binding,
                        variable.name.as_ref().unwrap().trim_end_matches("_atomic").to_owned(),
                    ));
                }
                (naga::AddressSpace::WorkGroup, _) => {
                    workgroup_bytes += module.types[variable.ty].inner.size(module.to_ctx())
                }
                _ => {}
            }
        }
        let mut slots: Vec<_> = kernel.slots.iter().map(|&slot| (slot as u32, snake_case(slot))).collect();
        slots.sort();
        assert_eq!(bound, slots, "{}", kernel.name);
        assert!(workgroup_bytes <= 3072 * group, "{} takes {workgroup_bytes} bytes", kernel.name);

        for mut layout in layouts().into_iter().filter(|layout| !["Table", "Lookup"].contains(&layout.name)) {
            if let Some((_, offset)) = layout.offsets.pop_if(|(field, _)| *field == "table") {
                layout.size = offset;
            }
            let twin =
                module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(layout.name)).expect(layout.name);
            let naga::TypeInner::Struct { members, span } = &twin.1.inner else { panic!("{}", layout.name) };
            let offsets: Vec<_> =
                members.iter().map(|member| (member.name.as_deref().unwrap(), member.offset as usize)).collect();
            assert_eq!((*span as usize, offsets), (layout.size, layout.offsets), "{}", layout.name);
        }
    }
}
