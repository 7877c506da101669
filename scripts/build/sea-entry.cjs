// The first code that the executable's Node runs. The bundle and its chunks are assets, and this is their `require`.
const { getAssetKeys, getRawAsset } = process.getBuiltinModule('node:sea');
const { Script } = process.getBuiltinModule('node:vm');

function load(id) {
  if (!id.startsWith('./')) return process.getBuiltinModule(id);
  const filename = id.slice(id.lastIndexOf('/') + 1);
  const cache = `${filename}.cache`;
  const cachedData = getAssetKeys().includes(cache) ? new Uint8Array(getRawAsset(cache)) : undefined;
  const source = Buffer.from(getRawAsset(filename)).toString();
  const module = { exports: {} };
  new Script(source, { filename, cachedData }).runInThisContext()(module, module.exports, load);
  return module.exports;
}

load('./epitaph.cjs');
