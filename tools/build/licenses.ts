import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { writeIfChanged } from './files.js';
import { dist, root } from './paths.js';
import { nodePackage, type Toolchain } from './toolchain.js';

/** The licence of each npm package that has code among these bundled files. */
export function packageLicenses(inputs: readonly string[]): string {
  const directories = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...directories].map((relative) => {
    const directory = join(root, relative);
    const manifest = readFileSync(join(directory, 'package.json'), 'utf8');
    const { name, version, license } = JSON.parse(manifest) as { name: string; version: string; license: string };
    // A package may carry others' code with licences of their own, as undici does.
    const files = readdirSync(directory, { recursive: true, encoding: 'utf8' }).filter(
      (entry) => /^licen[sc]e/i.test(basename(entry)) && !entry.includes('node_modules'),
    );
    if (files.length === 0) throw new Error(`${name} is bundled, but has no licence file to ship with it`);
    const texts = files.sort().map((file) => readFileSync(join(directory, file), 'utf8').trim());
    return `==== ${name} ${version} (${license})\n\n${texts.join('\n\n')}\n`;
  });
  return [...new Set(notices)].sort().join('\n');
}

/** Fills dist/licenses with what must travel with the executable. */
export async function writeLicenses({ arch, runtime }: Toolchain, inputs: readonly string[]): Promise<void> {
  const write = (name: string, text: string | Buffer): Promise<void> =>
    writeIfChanged(join(dist, 'licenses', name), text);
  const copy = (name: string, path: string): Promise<void> => write(name, readFileSync(path));

  await copy('LICENSE', join(root, 'LICENSE'));
  await copy('NOTICES.md', join(root, 'NOTICES.md'));
  await copy('node.txt', join(nodePackage(arch), 'LICENSE'));
  await write('npm-packages.txt', packageLicenses(inputs));

  const texts = {
    'glibc.txt': '/usr/share/doc/libc6/copyright',
    'gcc.txt': '/usr/share/doc/libgcc-s1/copyright',
    'LGPL-2.1.txt': '/usr/share/common-licenses/LGPL-2.1',
    // For the busybox of the kubexit image.
    'GPL-2.txt': '/usr/share/common-licenses/GPL-2',
    'GPL-3.txt': '/usr/share/common-licenses/GPL-3',
  };
  for (const [name, path] of Object.entries(texts)) {
    if (existsSync(path)) await copy(name, path);
    else console.error(`left out dist/licenses/${name}: there is no ${path}; add it before you pass the executable on`);
  }
  await write(`libraries-${arch}.txt`, describeOrigins([...runtime.values()]));
}

/** Names the exact packages that the libraries came from, so that their source can be found. */
function describeOrigins(paths: string[]): string {
  const query = (...args: string[]): string => spawnSync('dpkg-query', args, { encoding: 'utf8' }).stdout ?? '';
  // The package database may know /usr/lib as /lib.
  const owners = query('--search', ...paths, ...paths.map((path) => path.replace(/^\/usr/, '')));
  const packages = [...new Set(owners.match(/^\S+(?=: )/gm))];
  const source = '${Package} ${Version}, from the source package ${source:Package} ${source:Version}\n';
  // A cross-compiled library has only a recipe as its source package, and names the real one here.
  const format = `${source}  built using \${Built-Using}\n`;
  const found = packages.length > 0 ? query('--show', `--showformat=${format}`, ...packages) : '';
  const origins = found.replaceAll('  built using \n', '');
  return `${paths.map((path) => basename(path)).join('\n')}\n\n${origins}`;
}
