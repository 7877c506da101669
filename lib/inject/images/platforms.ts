import { isDeepStrictEqual } from 'node:util';
import { quoted } from '../../log/text.js';
import type { Build, ImageConfig, ImagePlatform } from './formats.js';

/** Where a pod may run, in the words of the labels `kubernetes.io/os` and `kubernetes.io/arch`. */
export interface Platform {
  /** Linux, if not given. */
  os?: string;
  /** Any, if not given. */
  architecture?: string;
}

/** Names that some builders write. Runtimes take them for the usual ones. */
const ARCHITECTURES = new Map([
  ['x86_64', 'amd64'],
  ['x86-64', 'amd64'],
  ['aarch64', 'arm64'],
  ['armhf', 'arm'],
  ['armel', 'arm'],
  ['i386', '386'],
]);

const COMPARED: Record<string, (config: ImageConfig) => unknown> = {
  ENTRYPOINT: ({ entrypoint }) => entrypoint,
  CMD: ({ cmd }) => cmd,
  STOPSIGNAL: ({ stopSignal = 'TERM' }) => stopSignal.toUpperCase().replace(/^SIG/, ''),
};

export function suits(platform: ImagePlatform, { os = 'linux', architecture }: Platform): boolean {
  if (platform.os !== '' && platform.os !== os) return false;
  return !architecture || platform.architecture === '' || usualName(platform.architecture) === usualName(architecture);
}

/** The configuration that every build has, since any of them may be the one that runs. */
export function commonConfig(
  [first, ...others]: readonly Build[],
  { os = 'linux', architecture }: Platform,
): ImageConfig {
  if (!first) throw new Error(`it holds no container image for ${os}${architecture ? `/${architecture}` : ''}`);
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
