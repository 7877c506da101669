import type { Environment } from '../config/environment.js';
import { UsageError } from '../log/errors.js';
import type { ImageResolver } from './images/registry.js';
import type { InjectSettings } from './settings.js';

/** The options of `inject` or the webhook, from the command line or from the config of a kustomize function. */
export interface InjectOptions {
  settings: InjectSettings;
  resolveImages: boolean;
  pin: boolean;
  mirrors: string[];
}

/** How to read images from registries. Without an `ImageLookup`, nothing touches the network. */
export interface ImageLookup {
  resolve: ImageResolver;
  /** Whether to write the digest that was read into the manifest. */
  pin: boolean;
  /**
   * The webhook sets this. It looks the image up again for each new pod, so pinning does not keep pods on an old image.
   */
  isForOnePod?: true;
}

export function checkOptions({ settings, resolveImages, pin, mirrors }: InjectOptions): void {
  if (settings.sidecars.length > 0 && settings.keystones.length === 0) {
    throw new UsageError('--sidecars needs --keystones as well, to say whom the sidecars serve');
  }
  if (settings.executable.length > 0 && settings.delivery.length > 0) {
    throw new UsageError(
      '--executable is for images that hold the file, so --delivery has nothing to do: give one of them',
    );
  }
  if (!resolveImages && (!pin || mirrors.length > 0)) {
    throw new UsageError(
      `${pin ? '--registry-mirror' : '--no-pin'} has no effect alone: give --resolve-images as well`,
    );
  }
}

export async function openImageLookup(options: InjectOptions, env: Environment): Promise<ImageLookup | undefined> {
  if (!options.resolveImages) return undefined;
  const { createResolver } = await import('./images/registry.js');
  return { resolve: createResolver({ env, mirrors: options.mirrors }), pin: options.pin };
}
