// The first code that the executable's Node runs. The chunks are assets, and this is their `require`.
// The build appends the calls that start the program.
const { getAssetKeys, getRawAsset } = process.getBuiltinModule('node:sea');
const { Script } = process.getBuiltinModule('node:vm');

const assets = getAssetKeys();
const modules = new Map();

// eslint-disable-next-line @typescript-eslint/no-unused-vars
function load(id) {
  if (!id.startsWith('./')) return process.getBuiltinModule(id);
  if (modules.has(id)) return modules.get(id).exports;
  const filename = id.slice('./'.length);
  const cache = `${filename}.cache`;
  const cachedData = assets.includes(cache) ? new Uint8Array(getRawAsset(cache)) : undefined;
  const source = Buffer.from(getRawAsset(filename)).toString();
  const module = { exports: {} };
  modules.set(id, module);
  try {
    new Script(source, { filename, cachedData }).runInThisContext()(module, module.exports, load);
  } catch (error) {
    // As in Node, whoever asks next gets the error too, and not half a module.
    modules.delete(id);
    throw error;
  }
  return module.exports;
}
