// Runs the examples on real engines. Arguments choose test files by part of their name; --images only makes the images.
import { kubeContext, kubeLoad, whyNoCluster, whyNoDocker } from '../../test/support/e2e/engines.js';
import { buildImages, IMAGES, loadImages, tagOf, whyNoImages } from '../../test/support/e2e/images.js';
import { findTests, runTests } from './run-tests.js';

const TIMEOUT_SECONDS = 900;

const args = process.argv.slice(2);
const runs = findTests('test/system/e2e', args).map((file) => ({ file }));
// One file at a time: they build the same images, and each runs several containers at once.
process.exitCode = await (args.includes('--images') ? makeImages() : runTests(runs, 1, TIMEOUT_SECONDS));

async function makeImages(): Promise<number> {
  const obstacle = whyNoDocker() ?? whyNoImages();
  if (obstacle) {
    console.error(`no images were made: ${obstacle}`);
    return 1;
  }
  const possible = IMAGES.filter((image) => !whyNoImages(image));
  await (whyNoCluster() ? buildImages(...possible) : loadImages(...possible));
  for (const image of IMAGES) {
    const made = kubeContext && kubeLoad ? 'made and loaded into the cluster' : 'made';
    console.log(`${tagOf(image)}: ${possible.includes(image) ? made : `left out, as ${whyNoImages(image)}`}`);
  }
  return 0;
}
