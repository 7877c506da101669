// Run by the pinned Node: pkg's builder needs a newer one than the build does, and a code cache fits one V8 only.
import { readFileSync, writeFileSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import sea from '@yao-pkg/pkg/lib-es5/sea.js';

const { entry, options, precompile } = JSON.parse(process.argv[2]);
const { assets } = options.seaConfig;

// Node's own code cache holds only the top level, which leaves every function to be compiled at each start.
for (const name of precompile) {
  setFlagsFromString('--no-lazy');
  const script = new Script(readFileSync(assets[name], 'utf8'), { filename: name });
  // V8 rejects a cache that was written under other flags than it runs with.
  setFlagsFromString('--lazy');
  assets[`${name}.cache`] = `${assets[name]}.cache`;
  writeFileSync(assets[`${name}.cache`], script.createCachedData());
}
await sea.default(entry, options);
