// What the webhook tells Prometheus. Every label has a fixed set of values, so no pod can add a series.
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import manifest from '../../../package.json' with { type: 'json' };
import { now } from '../../io/time.js';
import type { ImageLookup } from '../settings.js';

const ADMISSION_RESULTS = ['injected', 'unchanged', 'denied', 'rejected', 'abandoned', 'error'] as const;
const LOOKUP_RESULTS = ['found', 'failed'] as const;

/** A usual pod takes about a millisecond, and the API server waits for 30 s at most. */
const BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** Starts timing one event. The function that it returns counts the event under its result. */
type Timer<Result> = () => (result: Result) => void;

export class Metrics {
  readonly #registry = new Registry();
  readonly #expiry = new Gauge({
    name: 'epitaph_webhook_certificate_expiry_timestamp_seconds',
    help: 'When the certificate in use expires, in seconds since 1970.',
    registers: [this.#registry],
  });
  readonly #startLookup = this.#timer('epitaph_webhook_image_lookup', 'look-ups of images', LOOKUP_RESULTS);
  readonly startAdmission = this.#timer('epitaph_webhook_admission', 'admission requests', ADMISSION_RESULTS);

  constructor() {
    new Gauge({
      name: 'epitaph_webhook_build_info',
      help: 'Always 1. The label has the version of epitaph.',
      labelNames: ['version'],
      registers: [this.#registry],
    }).set({ version: manifest.version }, 1);
  }

  noteExpiry(end: Date): void {
    this.#expiry.set(end.getTime() / 1000);
  }

  countingLookups(lookup: ImageLookup): ImageLookup {
    return {
      ...lookup,
      resolve: async (...args) => {
        const end = this.#startLookup();
        try {
          const image = await lookup.resolve(...args);
          end('found');
          return image;
        } catch (error) {
          end('failed');
          throw error;
        }
      },
    };
  }

  async page(): Promise<{ type: string; text: string }> {
    return { type: this.#registry.contentType, text: await this.#registry.metrics() };
  }

  #timer<Result extends string>(name: string, what: string, results: readonly Result[]): Timer<Result> {
    const shared = { labelNames: ['result'], registers: [this.#registry] };
    const count = new Counter({ ...shared, name: `${name}s_total`, help: `The number of ${what}, by result.` });
    const duration = new Histogram({
      ...shared,
      name: `${name}_duration_seconds`,
      help: `How long ${what} took, by result.`,
      buckets: BUCKETS,
    });
    // rate() would miss the first event of a series that did not start at 0.
    for (const result of results) {
      count.inc({ result }, 0);
      duration.zero({ result });
    }
    return () => {
      const start = now();
      return (result) => {
        count.inc({ result });
        duration.observe({ result }, (now() - start) / 1000);
      };
    };
  }
}
