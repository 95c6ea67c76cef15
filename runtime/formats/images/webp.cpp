// WebP, by libwebp. Of an animation, the first frame is the image.
#include <boost/endian/conversion.hpp>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "runtime/formats/images/image_file.hpp"

namespace lockstep {
namespace {

class Webp : public ImageFile {
 public:
  Webp(const std::filesystem::path& path, File opened) : ImageFile(path, std::move(opened)) {
    constexpr size_t kHeaderBytes = 64;
    content_ = bytes_at(0, kHeaderBytes);
    // Only this longer form can have EXIF, which comes last.
    const bool is_extended = content_.find("WEBPVP8X") == 8;
    if (is_extended) content_ = bytes_at(0, file_bytes());
    int width = 0;
    int height = 0;
    if (WebPGetInfo(data().bytes, data().size, &width, &height) == 0) broken("its header makes no sense");
    set_size(height, width);
    if (is_extended) find_exif();
  }

  bool ends_well() const override { return boost::endian::load_little_u32(data().bytes + 4) <= file_bytes() - 8; }

  Pixels decode(const PixelBox& /*wanted*/, int /*shrink*/) override {
    if (!ends_well()) broken("it is cut short");
    if (content_.size() < file_bytes()) content_ = bytes_at(0, file_bytes());
    const WebPData whole = data();
    const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(WebPAnimDecoderNew(&whole, nullptr),
                                                                               WebPAnimDecoderDelete);
    WebPAnimInfo canvas{};
    uint8_t* frame = nullptr;
    int time = 0;
    if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 || !has_size_of(canvas) ||
        WebPAnimDecoderGetNext(decoder.get(), &frame, &time) == 0)
      broken("libwebp cannot decode it");
    Pixels pixels({0, 0, height(), width()});
    std::copy_n(frame, Pixels::kLevels * height() * width(), pixels.at(0, 0));
    return pixels;
  }

 private:
  WebPData data() const { return {reinterpret_cast<const uint8_t*>(content_.data()), content_.size()}; }

  bool has_size_of(const WebPAnimInfo& canvas) const {
    return std::cmp_equal(canvas.canvas_height, height()) && std::cmp_equal(canvas.canvas_width, width());
  }

  void find_exif() {
    const WebPData whole = data();
    const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&whole), WebPDemuxDelete);
    WebPChunkIterator found{};
    if (!chunks || WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &found) == 0) return;
    const std::span exif(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    const bool has_jpegs_prefix = exif.size() > 6 && exif[0] == 'E';
    read_exif(exif.subspan(has_jpegs_prefix ? 6 : 0));
  }

  std::string content_;  // the start of the file, or all of it
};

}  // namespace

std::unique_ptr<ImageFile> open_webp(const std::filesystem::path& path, File file) {
  return std::make_unique<Webp>(path, std::move(file));
}

}  // namespace lockstep
