export interface Deferred {
  promise: Promise<void>;
  resolve: () => void;
  reject: (error: unknown) => void;
}

/** Stands in for `Promise.withResolvers`, which Node 20 lacks. */
export function deferred(): Deferred {
  const settlers = {} as Omit<Deferred, 'promise'>;
  const promise = new Promise<void>((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
}
