// The images that the examples name. All are made from this machine's files, so nothing is pulled.
import { createHash } from 'node:crypto';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { split } from 'shlex';
import { root } from '../../../tools/build/paths.js';
import { attempt, executable, kubeLoad, run } from './engines.js';

interface Recipe {
  debianPackage: string;
  /** Each is copied with the libraries that it needs. */
  programs: string[];
  data?: string[];
}

const postgresVersion = existsSync('/usr/lib/postgresql')
  ? readdirSync('/usr/lib/postgresql').sort().at(-1)
  : 'VERSION';
const postgres = `/usr/lib/postgresql/${postgresVersion}`;
const phpVersion = existsSync('/etc/php') ? readdirSync('/etc/php').sort().at(-1) : 'VERSION';

const RECIPES = {
  busybox: { debianPackage: 'busybox-static', programs: ['/bin/busybox'] },
  nginx: { debianPackage: 'nginx-light', programs: ['/usr/sbin/nginx'] },
  haproxy: { debianPackage: 'haproxy', programs: ['/usr/sbin/haproxy'] },
  redis: { debianPackage: 'redis-server', programs: ['/usr/bin/redis-server', '/usr/bin/redis-cli'] },
  postgres: {
    debianPackage: 'postgresql',
    programs: ['postgres', 'initdb', 'psql', 'pg_isready'].map((name) => `${postgres}/bin/${name}`),
    data: [
      `${postgres}/lib/plpgsql.so`,
      `${postgres}/lib/dict_snowball.so`,
      `/usr/share/postgresql/${postgresVersion}`,
      '/usr/share/zoneinfo/UTC',
    ],
  },
  'nginx-php': {
    debianPackage: 'nginx-light php-fpm libfcgi-bin procps',
    programs: ['/usr/sbin/nginx', `/usr/sbin/php-fpm${phpVersion}`, '/usr/bin/cgi-fcgi', '/usr/bin/pkill'],
    data: ['/etc/nginx/mime.types', '/etc/nginx/fastcgi.conf', '/usr/share/zoneinfo/UTC'],
  },
} satisfies Record<string, Recipe>;

const FINGERPRINT = 'epitaph.e2e.fingerprint';
const ACCOUNTS = { root: 0, 'www-data': 33, app: 998, postgres: 999, nobody: 65534 };

/** `epitaph` and `kubexit` are targets of the project's Dockerfile. The others hold busybox and Debian packages. */
export type Image = keyof typeof RECIPES | 'epitaph' | 'kubexit';
export const IMAGES = [...Object.keys(RECIPES), 'epitaph', 'kubexit'] as Image[];

export function tagOf(image: Image): string {
  if (image === 'epitaph') return 'localhost/epitaph';
  return image === 'kubexit' ? 'localhost/epitaph:kubexit' : `localhost/example/${image}:1`;
}

/** Why these images cannot be made here, if they cannot. */
export function whyNoImages(...images: Image[]): string | undefined {
  const missing = Object.entries(RECIPES)
    .filter(([image]) => image === 'busybox' || images.includes(image as Image))
    .filter(([, { programs }]) => !programs.every((program) => existsSync(program)))
    .map(([, { debianPackage }]) => debianPackage);
  return missing.length > 0 ? `images are made from these Debian packages: ${missing.join(' ')}` : undefined;
}

/** Builds the images that are missing or out of date. */
export async function buildImages(...images: Image[]): Promise<void> {
  for (const image of new Set<Image>(['busybox', ...images])) {
    await (image === 'epitaph' || image === 'kubexit' ? buildTarget(image) : importPrograms(image));
  }
}

/** Builds the images and puts them into the cluster. Without E2E_KUBE_LOAD it is taken to share Docker's images. */
export async function loadImages(...images: Image[]): Promise<void> {
  await buildImages(...images);
  await loadTags(images.map(tagOf));
}

/** Puts an app's image that holds /bin/epitaph into the cluster, and returns its name. Its two parts must be built. */
export async function loadImageWithExecutable(): Promise<string> {
  const tag = 'localhost/example/with-epitaph:1';
  const input = `FROM ${tagOf('busybox')}\nCOPY --from=${tagOf('epitaph')} /epitaph /bin/epitaph\n`;
  await run('docker', ['buildx', 'build', '--load', '--tag', tag, '-'], { input });
  await loadTags([tag]);
  return tag;
}

async function loadTags(tags: string[]): Promise<void> {
  const [file, ...args] = split(kubeLoad);
  if (file) await run('docker', ['save', ...tags], { buffer: { stdout: false } }).pipe(file, args);
}

async function buildTarget(target: 'epitaph' | 'kubexit'): Promise<void> {
  const fingerprint = fingerprintOf([executable, join(root, 'Dockerfile')]);
  if (await isCurrent(target, fingerprint)) return;
  await run('docker', [
    ...['buildx', 'build', '--load', '--target', target, '--tag', tagOf(target)],
    ...['--build-arg', 'FROM=prebuilt', '--build-arg', `BUSYBOX_IMAGE=${tagOf('busybox')}`],
    ...['--label', `${FINGERPRINT}=${fingerprint}`, root],
  ]);
}

async function importPrograms(image: keyof typeof RECIPES): Promise<void> {
  const recipe: Recipe = RECIPES[image];
  const programs = [...new Set([...RECIPES.busybox.programs, ...recipe.programs])];
  const fingerprint = fingerprintOf([...programs, import.meta.filename]);
  if (await isCurrent(image, fingerprint)) return;

  const rootfs = mkdtempSync(join(tmpdir(), 'epitaph-image-'));
  try {
    const { stdout: needed } = await attempt('ldd', programs);
    const libraries = needed.match(/\/\S+(?= \(0x)/g) ?? [];
    for (const file of new Set([...programs, ...libraries, ...(recipe.data ?? [])])) {
      cpSync(realpathSync(file), join(rootfs, file), { recursive: true, dereference: true });
    }
    await addBasics(rootfs, recipe.programs);
    await run('tar', ['--owner=0', '--group=0', '-C', rootfs, '-c', '.'], { buffer: { stdout: false } }).pipe(
      'docker',
      [
        ...['import', '--change', 'ENV PATH=/bin', '--change', `LABEL ${FINGERPRINT}=${fingerprint}`],
        ...['-', tagOf(image)],
      ],
    );
  } finally {
    rmSync(rootfs, { recursive: true, force: true });
  }
}

async function addBasics(rootfs: string, programs: string[]): Promise<void> {
  const { stdout: applets } = await run('/bin/busybox', ['--list'], { lines: true });
  const links = new Map(applets.map((applet) => [applet, 'busybox']));
  // Debian's php-fpm has its version in its name.
  for (const program of programs) links.set(basename(program).replace(/[\d.]+$/, ''), program);
  links.delete('busybox');
  for (const [name, program] of links) symlinkSync(program, join(rootfs, 'bin', name));

  for (const directory of ['etc', 'run', 'tmp']) mkdirSync(join(rootfs, directory), { recursive: true });
  chmodSync(join(rootfs, 'tmp'), 0o1777);
  chmodSync(rootfs, 0o755);
  const accounts = Object.entries(ACCOUNTS);
  writeFileSync(
    join(rootfs, 'etc/passwd'),
    accounts.map(([name, id]) => `${name}:x:${id}:${id}::/:/bin/sh\n`).join(''),
  );
  writeFileSync(join(rootfs, 'etc/group'), accounts.map(([name, id]) => `${name}:x:${id}:\n`).join(''));
}

function fingerprintOf(files: string[]): string {
  return files.reduce((hash, file) => hash.update(readFileSync(file)), createHash('sha256')).digest('hex');
}

async function isCurrent(image: Image, fingerprint: string): Promise<boolean> {
  const format = `{{index .Config.Labels "${FINGERPRINT}"}}`;
  return (await attempt('docker', ['image', 'inspect', '--format', format, tagOf(image)])).stdout === fingerprint;
}
