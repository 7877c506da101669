import { isDeepStrictEqual } from 'node:util';
import { quoted } from '../../log/text.js';
import type { Build, ImageConfig, ImagePlatform } from './formats.js';

/** Where a pod may run, in the words of the labels `kubernetes.io/os` and `kubernetes.io/arch`. */
export interface Platform {
  /** Linux, if not given. */
  os?: string;
  /** Any that epitaph runs on, if not given. */
  architecture?: string;
}

const SUPPORTED = ['amd64', 'arm64'];

/** Names that some builders write. Runtimes take them for the usual ones. */
const ARCHITECTURES = new Map([
  ['x86_64', 'amd64'],
  ['x86-64', 'amd64'],
  ['aarch64', 'arm64'],
]);

const COMPARED: Record<string, (config: ImageConfig) => unknown> = {
  ENTRYPOINT: ({ entrypoint }) => entrypoint,
  CMD: ({ cmd }) => cmd,
  STOPSIGNAL: ({ stopSignal = 'TERM' }) => stopSignal.toUpperCase().replace(/^SIG/, ''),
};

export function suits(platform: ImagePlatform, { os = 'linux', architecture }: Platform): boolean {
  if (platform.os !== '' && platform.os !== os) return false;
  const wanted = architecture ? [usualName(architecture)] : SUPPORTED;
  return platform.architecture === '' || wanted.includes(usualName(platform.architecture));
}

/** A compose service may name any processor in its `platform`. */
export function refuseOtherProcessors({ architecture }: Platform): void {
  if (!architecture || SUPPORTED.includes(usualName(architecture))) return;
  throw new Error(`epitaph runs on ${SUPPORTED.join(' and ')} only, not ${quoted(architecture)}: choose one of them`);
}

/** The configuration that every build has, since any of them may be the one that runs. */
export function commonConfig(
  [first, ...others]: readonly Build[],
  { os = 'linux', architecture }: Platform,
): ImageConfig {
  if (!first) {
    const wanted = (architecture ? [architecture] : SUPPORTED).map((name) => `${os}/${name}`);
    throw new Error(`it holds no container image for ${wanted.join(' or ')}: name one that does`);
  }
  for (const [name, read] of Object.entries(COMPARED)) {
    const other = others.find(({ config }) => !isDeepStrictEqual(read(config), read(first.config)));
    if (!other) continue;
    const canChoose = usualName(first.platform.architecture) !== usualName(other.platform.architecture);
    const fix = canChoose ? 'choose one with the nodeSelector kubernetes.io/arch' : 'name one of them by its digest';
    throw new Error(`its ${name} differs between ${describe(first.platform)} and ${describe(other.platform)}: ${fix}`);
  }
  return first.config;
}

function usualName(architecture: string): string {
  return ARCHITECTURES.get(architecture) ?? architecture;
}

function describe({ os, architecture, variant }: ImagePlatform): string {
  return quoted([os, architecture, variant].filter(Boolean).join('/')).slice(1, -1);
}
