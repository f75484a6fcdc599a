// The kinds of parameter that stand for one element, and how each moves between memory and the body.
//
// A walk has every operand load a run or one pack. For each pack it then has them `open` it, hands the
// body each `element`, and has them `close` it. An element of a tail takes `open_one` and `close_one`.
#pragma once
#include "cuda_rt/elementwise/plan.cuh"

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace cuda_rt {
namespace elementwise {

// Lets an element that is an array be assigned.
template <class Element> struct cell { Element value; };

// The type in which a pack crosses in one instruction. Its elements stay in these words until the
// body needs them, since to take them apart is to wait for the load.
template <class Element, int Pack, size_t Bytes = Pack == 1 ? 0 : Pack * sizeof(Element)>
struct words : identity<cell<Element>> {};
template <class Element, int Pack> struct words<Element, Pack, 2> : identity<unsigned short> {};
template <class Element, int Pack> struct words<Element, Pack, 4> : identity<unsigned> {};
template <class Element, int Pack> struct words<Element, Pack, 8> : identity<uint2> {};
template <class Element, int Pack> struct words<Element, Pack, 16> : identity<uint4> {};

template <class To, class From>
CUDA_RT_INLINE void copy_bits(To& to, const From& from) {
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
}

// The steps that an operand has no part in.
template <class Grain>
struct operand {
    typedef elementwise::plan<Grain> plan;
    typedef elementwise::spot<Grain> spot;

    CUDA_RT_INLINE void load_run(const plan&, const spot&) {}
    CUDA_RT_INLINE void load_pack(const plan&, const spot&) {}
    CUDA_RT_INLINE void turn(const plan&) {}
    CUDA_RT_INLINE void close(const plan&, const spot&, bool) {}
    CUDA_RT_INLINE void close_one(const plan&, const spot&, offset_t) {}
    CUDA_RT_INLINE void next_place() {}
    CUDA_RT_INLINE void gather(const plan&, const unsigned char*, count_t) {}
    CUDA_RT_INLINE void fold() {}
    CUDA_RT_INLINE void meet(unsigned) {}
    CUDA_RT_INLINE void write_result(const plan&, const spot&, unsigned) {}
    CUDA_RT_INLINE void write_partial(const plan&, unsigned char*, count_t) {}
};

// What inputs and outputs share. An output is read too, and the compiler drops those loads if the
// body overwrites it.
template <class Grain, int Column, class Element>
struct stream : operand<Grain> {
    typedef elementwise::plan<Grain> plan;
    typedef elementwise::spot<Grain> spot;
    typedef typename words<Element, Grain::pack>::type words_t;

    cell<Element>* data;
    words_t packs[Grain::depth];
    cell<Element> values[Grain::pack];

    CUDA_RT_INLINE explicit stream(const Element* data) : data((cell<Element>*)data) {}

    CUDA_RT_INLINE void load_run(const plan& plan, const spot& at) {
        const column& own = plan.columns[Column];
        const cell<Element>* first = data + at.offsets[Column];
        if (Grain::pack == 1 || own.access != access::repeated) {
            CUDA_RT_EACH(each, Grain::depth) packs[each] = *reinterpret_cast<const words_t*>(first + each * own.leap);
        } else {
            CUDA_RT_EACH(each, Grain::depth) load_apart(each, first + each * own.leap, 0);
        }
    }

    CUDA_RT_INLINE void load_pack(const plan& plan, const spot& at) {
        const column& own = plan.columns[Column];
        const cell<Element>* first = data + at.offsets[Column];
        if (Grain::pack == 1 || own.access == access::whole) {
            packs[0] = *reinterpret_cast<const words_t*>(first);
        } else {
            load_apart(0, first, own.along * plan.spacing);
        }
    }

    CUDA_RT_INLINE void load_apart(int each, const cell<Element>* first, offset_t step) {
        CUDA_RT_EACH(place, Grain::pack) values[place] = first[place * step];
        elementwise::copy_bits(packs[each], values);
    }

    CUDA_RT_INLINE void open(const plan&, const spot&, int each) { elementwise::copy_bits(values, packs[each]); }

    CUDA_RT_INLINE void open_one(const plan& plan, const spot& at, offset_t place) { values[0] = one(plan, at, place); }

    CUDA_RT_INLINE cell<Element>& one(const plan& plan, const spot& at, offset_t place) const {
        return data[at.offsets[Column] + place * plan.columns[Column].along];
    }
};

// Shared memory, of which all that ask for the same size get the same.
template <size_t Bytes>
CUDA_RT_INLINE void* shared_bytes() {
    __shared__ uint4 memory[(Bytes + 15) / 16];
    return memory;
}

template <class Grain, int Column, class Element>
struct input : stream<Grain, Column, Element> {
    using stream<Grain, Column, Element>::stream;

    CUDA_RT_INLINE const Element& element(int place) const { return this->values[place].value; }

    // Exchanges packs that run down a tile for those that run across it.
    CUDA_RT_INLINE void turn(const plan<Grain>& plan) {
        if constexpr (Grain::tile_width != 0) {
            if (!plan.columns[Column].is_staged) return;
            enum : unsigned { down = Grain::tile_height / Grain::pack, across = Grain::tile_width / Grain::pack };
            // A word of padding spreads each line of the tile over the banks.
            enum : unsigned { pitch = Grain::tile_height + (3 + sizeof(Element)) / sizeof(Element) };
            auto* tile = static_cast<cell<Element>*>(shared_bytes<Grain::tile_width * pitch * sizeof(Element)>());
            CUDA_RT_EACH(each, Grain::depth) {
                const unsigned number = each * threads + threadIdx.x % threads;
                elementwise::copy_bits(this->values, this->packs[each]);
                CUDA_RT_EACH(place, Grain::pack) {
                    tile[number / down * pitch + number % down * Grain::pack + place] = this->values[place];
                }
            }
            __syncthreads();
            CUDA_RT_EACH(each, Grain::depth) {
                const unsigned number = each * threads + threadIdx.x % threads;
                CUDA_RT_EACH(place, Grain::pack) {
                    this->values[place] = tile[(number % across * Grain::pack + place) * pitch + number / across];
                }
                elementwise::copy_bits(this->packs[each], this->values);
            }
            __syncthreads();
        }
    }
};

template <class Grain, int Column, class Element>
struct output : stream<Grain, Column, Element> {
    typedef stream<Grain, Column, Element> base;
    using base::base;

    CUDA_RT_INLINE Element& element(int place) { return this->values[place].value; }

    CUDA_RT_INLINE void close(const plan<Grain>& plan, const spot<Grain>& at, bool is_run) {
        if (Grain::pack == 1 || is_run || plan.columns[Column].access == access::whole) {
            typename base::words_t pack;
            elementwise::copy_bits(pack, this->values);
            *reinterpret_cast<typename base::words_t*>(this->data + at.offsets[Column]) = pack;
        } else {
            CUDA_RT_EACH(place, Grain::pack) this->one(plan, at, place * plan.spacing) = this->values[place];
        }
    }

    CUDA_RT_INLINE void close_one(const plan<Grain>& plan, const spot<Grain>& at, offset_t place) {
        this->one(plan, at, place) = this->values[0];
    }
};

// An index is an operand without memory, whose offsets are its values. It has a column for each number.
template <class Grain, int Column, class Index>
struct index : operand<Grain> {
    enum : int { count = sizeof(Index) / sizeof(size_t) };
    size_t values[Grain::pack][count];

    CUDA_RT_INLINE Index element(int place) const {
        Index index;
        elementwise::copy_bits(index, values[place]);
        return index;
    }

    CUDA_RT_INLINE void open(const plan<Grain>& plan, const spot<Grain>& at, int) {
        CUDA_RT_EACH(place, Grain::pack) set(place, plan, at, place * plan.spacing);
    }

    CUDA_RT_INLINE void open_one(const plan<Grain>& plan, const spot<Grain>& at, offset_t place) { set(0, plan, at, place); }

    CUDA_RT_INLINE void set(int place, const plan<Grain>& plan, const spot<Grain>& at, offset_t steps) {
        CUDA_RT_EACH(each, count) values[place][each] = at.offsets[Column + each] + steps * plan.columns[Column + each].along;
    }
};

// What the built-in reductions compute in. A sum of narrow floats would soon stop growing.
template <class Element> struct widened : identity<Element> {};
template <> struct widened<__half> : identity<float> {};
template <> struct widened<__nv_bfloat16> : identity<float> {};
template <> struct widened<__nv_fp8_e4m3> : identity<float> {};
template <> struct widened<__nv_fp8_e5m2> : identity<float> {};

template <class Integer>
struct limits {
    static_assert(!__is_class(Integer), "min and max reduce numbers; give other types an expression and its identity");
    CUDA_RT_INLINE static Integer highest() {
        return Integer(-1) > Integer(0) ? Integer(-1) : Integer(((Integer(1) << (8 * sizeof(Integer) - 2)) - 1) * 2 + 1);
    }
    CUDA_RT_INLINE static Integer lowest() { return Integer(-1) > Integer(0) ? Integer(0) : Integer(-1 - highest()); }
};
template <> struct limits<float> {
    CUDA_RT_INLINE static float highest() { return __int_as_float(0x7f800000); }
    CUDA_RT_INLINE static float lowest() { return -highest(); }
};
template <> struct limits<double> : limits<float> {};

template <class Total> CUDA_RT_INLINE constexpr auto can_add(const Total* it) -> decltype(*it + *it, true) { return true; }
template <class Total> CUDA_RT_INLINE constexpr bool can_add(const void*) { return false; }

template <class Element>
struct sum {
    typedef typename widened<Element>::type total;
    static_assert(can_add<total>(static_cast<const total*>(nullptr)),
                  "sum needs an operator+ for the element; define one, or reduce with an expression and its identity");
    CUDA_RT_INLINE total start() const { return total(); }
    CUDA_RT_INLINE total combine(const total& left, const total& right) const { return left + right; }
};

// As in NumPy, a NaN wins.
template <class Element>
struct minimum {
    typedef typename widened<Element>::type total;
    CUDA_RT_INLINE total start() const { return limits<total>::highest(); }
    CUDA_RT_INLINE total combine(total left, total right) const { return left < right || left != left ? left : right; }
};

template <class Element>
struct maximum {
    typedef typename widened<Element>::type total;
    CUDA_RT_INLINE total start() const { return limits<total>::lowest(); }
    CUDA_RT_INLINE total combine(total left, total right) const { return left > right || left != left ? left : right; }
};

template <class Element, class Combine, class Start>
struct expression {
    typedef Element total;
    Combine combine;
    Start start;
};

// An output that is reduced. A thread keeps a total for each place in a pack.
template <class Grain, int Column, class Element, class Reduction>
struct reduced : operand<Grain> {
    typedef elementwise::plan<Grain> plan;
    typedef elementwise::spot<Grain> spot;
    typedef typename Reduction::total total;
    // Each thread of a block has one in shared memory, of which every GPU grants 48 KiB.
    static_assert(sizeof(total) <= 192, "a reduced element may have 192 bytes at most; reduce its parts as several outputs");

    Element* data;
    Reduction reduction;
    total values[Grain::pack];
    total totals[Grain::pack];

    CUDA_RT_INLINE reduced(Element* data, Reduction reduction) : data(data), reduction(reduction) {
        CUDA_RT_EACH(place, Grain::pack) totals[place] = reduction.start();
    }

    CUDA_RT_INLINE total& element(int place) { return values[place]; }

    CUDA_RT_INLINE void open(const plan&, const spot&, int) {
        CUDA_RT_EACH(place, Grain::pack) values[place] = reduction.start();
    }

    CUDA_RT_INLINE void close(const plan&, const spot&, bool) {
        CUDA_RT_EACH(place, Grain::pack) add(place, values[place]);
    }

    CUDA_RT_INLINE void open_one(const plan&, const spot&, offset_t) { values[0] = reduction.start(); }

    CUDA_RT_INLINE void close_one(const plan&, const spot&, offset_t) { add(0, values[0]); }

    // Brings the next total to the front, which lets a loop go through registers.
    CUDA_RT_INLINE void next_place() {
        const total first = totals[0];
        CUDA_RT_EACH(place, Grain::pack - 1) totals[place] = totals[place + 1];
        totals[Grain::pack - 1] = first;
    }

    // Adds a pack of the totals that the first launch left.
    CUDA_RT_INLINE void gather(const plan& plan, const unsigned char* scratch, count_t pack) {
        const total* partials = reinterpret_cast<const total*>(scratch + plan.columns[Column].partials);
        CUDA_RT_EACH(place, Grain::pack) add(place, partials[pack * Grain::pack + place]);
    }

    CUDA_RT_INLINE void fold() {
        CUDA_RT_EACH(place, Grain::pack - 1) add(0, totals[place + 1]);
    }

    // Combines the first total of threads whose numbers differ only in the bits of `partners`. The
    // lowest of them gets the result.
    CUDA_RT_INLINE void meet(unsigned partners) {
        enum : int { count = (sizeof(total) + 3) / 4 };
        unsigned words[count] = {};
        total other;
        CUDA_RT_EACH(bit, 5) {
            if (!(partners >> bit & 1)) continue;
            elementwise::copy_bits(words, totals[0]);
            CUDA_RT_EACH(word, count) words[word] = __shfl_xor_sync(~0u, words[word], 1 << bit);
            elementwise::copy_bits(other, words);
            add(0, other);
        }
        if (partners < 32) return;
        const unsigned thread = threadIdx.x % threads;
        auto* board = static_cast<unsigned*>(shared_bytes<sizeof(words) * threads>());
        elementwise::copy_bits(words, totals[0]);
        CUDA_RT_EACH(word, count) board[word * threads + thread] = words[word];
        __syncthreads();
        // The loads are not conditional, so that they overlap.
        CUDA_RT_EACH(warp, threads / 32 - 1) {
            const unsigned partner = 32 * (warp + 1);
            CUDA_RT_EACH(word, count) words[word] = board[word * threads + (thread ^ partner)];
            elementwise::copy_bits(other, words);
            if (!(thread & partners) && !(partner & ~partners)) add(0, other);
        }
        __syncthreads();
    }

    CUDA_RT_INLINE void write_result(const plan& plan, const spot& at, unsigned place) {
        data[at.offsets[Column] + place * plan.columns[Column].along] = static_cast<Element>(totals[0]);
    }

    CUDA_RT_INLINE void write_partial(const plan& plan, unsigned char* scratch, count_t position) {
        reinterpret_cast<total*>(scratch + plan.columns[Column].partials)[position] = totals[0];
    }

    CUDA_RT_INLINE void add(int place, const total& more) { totals[place] = reduction.combine(totals[place], more); }
};

}  // namespace elementwise
}  // namespace cuda_rt
