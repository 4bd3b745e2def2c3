// What attend.glsl and merge.glsl share. The grids of both are KV heads and jobs.
//
// A query is a row and one of the heads that share the KV head. A job is some neighbouring queries of one sequence, and
// a stretch of its positions. Where several jobs have the same queries, each leaves a partial: the values weighted by
// exp(score - peak), the peak, and the sum of the weights.

struct Job { uint firstQuery, queries, from, to, firstPage, turn, partial, parts; };

Job jobOf(uint index) {
    uvec4 a = load128(args.jobs + index * 32), b = load128(args.jobs + index * 32 + 16);
    return Job(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w);
}

uint headOf(uint query) { return group.x * args.sharing + query % args.sharing; }

uint placeOf(uint place, uint query) {
    return rowOf(place, groups.x * args.sharing * args.cache.width, query / args.sharing) + headOf(query) * args.cache.width;
}

uint partialAt(uint index) { return args.partials + (index * groups.x + group.x) * (args.cache.stored + 4); }

// finish writes four values of a query's result.
void finish(uint query, uint column, vec4 values, float peak, float sum) {
    if (args.sinks != 0) sum += exp(min(floatAt(args.sinks + headOf(query)) - peak, 80.0f));
    values *= 1.0f / sum;
    uint to = placeOf(args.to, query) + column;
    if (args.cache.width % 4 == 0) {
        put(to, values);
        return;
    }
    UNROLL for (uint i = 0; i < 4; i++) {
        if (column + i < args.cache.width) put(to + i, values[i]);
    }
}
