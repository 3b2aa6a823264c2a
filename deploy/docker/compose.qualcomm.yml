# On a Snapdragon, add `-f deploy/docker/compose.qualcomm.yml`. Take out the lines for what your kernel lacks.
services:
  snapserve:
    devices:
      - /dev/fastrpc-cdsp
      - /dev/fastrpc-cdsp-secure
      - /dev/dma_heap/system
      - /dev/kgsl-3d0
    # The numbers of the groups that own those, as `stat -c %g` gives them.
    group_add:
      - ${FASTRPC_GID:?the group of /dev/fastrpc-cdsp}
      - ${DMA_HEAP_GID:?the group of /dev/dma_heap/system}
      - ${GPU_GID:?the group of /dev/kgsl-3d0}
    volumes:
      - /usr/lib:/opt/qcom-lib:ro
      - /usr/lib/dsp:/usr/lib/dsp:ro
      - /usr/share/qcom:/usr/share/qcom:ro
