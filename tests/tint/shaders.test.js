// Compiles every shader with Tint, on Dawn's null backend, which needs no GPU.
//
// naga lets a barrier stand in control flow that may differ between a workgroup's threads. Tint does not, and neither
// does FXC, the compiler of Direct3D 12.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { after, test } from "node:test";

import { create } from "webgpu";

const folder = new URL("../../shaders/", import.meta.url);
const read = (name) => readFileSync(new URL(name, folder), "utf8");
// As `Stage::wgsl` joins them.
const source = (stage, group) => `const GROUP = ${group}u;\n${read("common.wgsl")}\n${read(stage)}`;

// Dawn lasts only as long as this object does.
let gpu = create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice();
after(() => {
  device.destroy();
  gpu = null;
});

async function compile(code) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  return { module, error: (await device.popErrorScope())?.message };
}

for (const stage of readdirSync(folder).filter((name) => name !== "common.wgsl")) {
  test(`Tint accepts ${stage}`, async () => {
    assert.ifError((await compile(source(stage, 16))).error);
    // With 4 columns to a workgroup, every kernel must also fit WebGPU's default limits.
    const { module, error } = await compile(source(stage, 4));
    assert.ifError(error);
    const kernels = [...read(stage).matchAll(/@compute.*\nfn (\w+)/g)];
    assert.notEqual(kernels.length, 0);
    for (const [, entryPoint] of kernels) {
      await device.createComputePipelineAsync({ layout: "auto", compute: { module, entryPoint } });
    }
  });
}

test("Tint refuses a barrier in a loop whose bound comes straight from storage", async () => {
  const sound = source("partition.wgsl", 4);
  const planted = sound.replace("same_for_all(thread, grown_rows())", "grown_rows()");
  assert.notEqual(planted, sound);
  assert.match((await compile(planted)).error, /must only be called from uniform control flow/);
});
