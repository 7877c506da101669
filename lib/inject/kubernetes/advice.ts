import { PREFIX } from './annotations.js';

/** The fixes that messages name. Whoever runs `inject` can give flags, while the owner of a pod can only annotate it. */
export interface Advice {
  skip(container: string): string;
  command(container: string): string;
  leaveOut(title: string): string;
  preset: string;
  resolveImages: string;
  noPin: string;
}

export const ADVICE_FOR_INJECT: Advice = {
  skip: (container) => `give --skip ${container}`,
  command: (container) => `give --command '${container}=PROGRAM ARG...'`,
  leaveOut: (title) => `leave ${title} out`,
  preset: '--preset',
  resolveImages: 'give --resolve-images',
  noPin: 'give --no-pin',
};

export const ADVICE_FOR_WEBHOOK: Advice = {
  skip: (container) => `annotate ${PREFIX}skip: ${container}`,
  command: (container) => `annotate ${PREFIX}command.${container}: PROGRAM ARG...`,
  leaveOut: (title) => `remove the ${PREFIX} annotations of ${title}`,
  preset: `${PREFIX}preset`,
  resolveImages: 'run the webhook with --resolve-images',
  noPin: 'run the webhook with --no-pin',
};
