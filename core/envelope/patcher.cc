#include "core/envelope/patcher.h"

#include <algorithm>
#include <map>

namespace tensorwire {

// Whether both put the same values in the same places. Weights that are tied here may have been
// sent as equal copies, as after a cast.
bool Patcher::agree(const Offer& a, const Offer& b, const Contents& contents,
                    const ChainReader& input) {
  if (!same_view(a.target->arrays()[0], b.target->arrays()[0])) return false;
  if (a.part == b.part) return true;
  const StoredPart& first = contents.stored[a.part];
  const StoredPart& second = contents.stored[b.part];
  const uint16_t chain = contents.description.parts[a.part].chain;
  const bool same_base = a.work.base == nullptr || b.work.base == nullptr
                             ? a.work.base == b.work.base
                             : same_view(*a.work.base, *b.work.base);
  if (chain == 0 || chain != contents.description.parts[b.part].chain || !same_base ||
      a.work.dtype != b.work.dtype || first.size != second.size) {
    return false;
  }
  ChainReader ours = input;
  ChainReader theirs = input;
  for (uint64_t done = 0; done < first.size; done += kMaxBlockBytes) {
    const uint64_t size = std::min<uint64_t>(kMaxBlockBytes, first.size - done);
    if (ours.view(first.offset + done, size).text() !=
        theirs.view(second.offset + done, size).text()) {
      return false;
    }
  }
  return true;
}

void Patcher::choose(const Contents& contents, const ChainReader& input, const Delivery& delivery) {
  if (offers_.empty()) return;
  const std::vector<Region>& regions = delivery.regions();
  using Offers = std::vector<const Offer*>;
  std::map<const Region*, Offers> by_region;
  for (const Offer& offer : offers_) {
    by_region[region_of(regions, offer.target->arrays()[0])].push_back(&offer);
  }

  values_.resize(contents.size());
  std::map<uint32_t, const Tensor*> by_part;
  std::vector<const Offers*> left;
  for (const auto& [region, offers] : by_region) {
    if (region == nullptr || offers.size() != region->arrays) continue;
    const Offer& first = *offers[0];
    if (!std::ranges::all_of(
            offers, [&](const Offer* offer) { return agree(first, *offer, contents, input); })) {
      continue;
    }
    const Array& target = first.target->arrays()[0];
    const Array* base = first.work.base;
    if (base != nullptr && !same_view(*base, target) && region_of(regions, *base) != nullptr) {
      left.push_back(&offers);
    } else if (target.is_row_major() || !first.work.filters.empty()) {
      writers_.push_back(&first);
      by_part.emplace(first.part, first.target);
      for (const Offer* offer : offers) values_[offer->tensor] = *offer->target;
    }
  }
  // Weights that were sent tied, and are not tied here, are copied from the target that is patched.
  for (const Offers* offers : left) {
    const auto found = by_part.find(offers->front()->part);
    if (found == by_part.end()) continue;
    const Tensor source = found->second->array(0);
    const auto fits = [&](const Offer* offer) {
      return source.dtype() == offer->target->dtype() &&
             (source.kind() == Kind::dense || source.shape() == offer->target->shape());
    };
    if (!std::ranges::all_of(*offers, fits)) continue;
    for (const Offer* offer : *offers) {
      const Dims shape = offer->target->shape();
      values_[offer->tensor] = source.shape() == shape ? source : source.reshape(shape);
    }
  }
  // In the order of the input, which is quickest to read and names the first bad tensor.
  std::ranges::sort(writers_, {}, &Offer::part);
}

void Patcher::check(const Contents& contents, ChainReader& input, PartReader& reader) const {
  for (const Offer* offer : writers_) {
    PartReader::Work work = offer->work;
    work.rehearse = !work.filters.empty();
    reader.add(contents, offer->part, input, work);
    if (reader.full()) reader.run(contents);
  }
  reader.run(contents);
}

void Patcher::apply(const Contents& contents, ChainReader& input, PartReader& reader) const {
  for (const Offer* offer : writers_) {
    PartReader::Work work = offer->work;
    if (work.filters.empty()) {
      work.to = offer->target->bytes().mutable_data();
    } else {
      work.target = offer->target->arrays().data();
    }
    reader.add(contents, offer->part, input, work);
    if (reader.full()) reader.run(contents);
  }
  reader.run(contents);
}

}  // namespace tensorwire
